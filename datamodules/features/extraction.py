"""Running a backbone over images, once each, into a feature store."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
from tqdm import tqdm

from datamodules.cache import locked
from datamodules.errors import InputError, some_of
from datamodules.features.backbone import Backbone
from datamodules.features.images import SUFFIXES
from datamodules.features.spec import DEFAULT_BACKBONE, DEFAULT_WINDOWS, FeatureSpec
from datamodules.features.store import FeatureStore
from datamodules.features.writer import StoreWriter, unfinished_stores
from datamodules.files import File, walk
from datamodules.hardware import keep_freed_memory

log = logging.getLogger(__name__)


def extract(
    images: Path,
    output: Path,
    backbone: str = DEFAULT_BACKBONE,
    windows: Sequence[int] = DEFAULT_WINDOWS,
) -> None:
    """Run a frozen backbone over a folder of images into an HDF5 feature store.

    Args:
        images: A folder, searched with its subfolders, or a zip archive.
        output: The store. An existing one gains the images that are new or have changed.
        backbone: A Hugging Face vision model, by name or folder.
        windows: The regions: for each n, n x n square windows that overlap by half.
    """
    if not images.exists():
        raise InputError(f"--images {images} does not exist. Give the folder of your images.")
    files: dict[str, File] = {}
    for name, file in walk(images):
        if name.lower().endswith(SUFFIXES):
            files.setdefault(name, file)
    if not files:
        raise InputError(f"{images} holds no image ({' '.join(SUFFIXES)}). Check --images.")
    if output.exists():
        found = FeatureStore(output).spec
        Backbone(backbone, windows).spec.require(found, output, "this extraction")
    store = update_store(output, files, backbone, windows)
    log.info("%s holds %s images from %s", output, f"{len(store.names):,}", store.spec)


def update_store(
    path: Path, files: Mapping[str, File], backbone_name: str, windows: Sequence[int]
) -> FeatureStore:
    """The store at `path`, after adding whichever of `files` it lacks or has an old version of."""
    with locked(path):
        old = FeatureStore(path) if path.exists() else None
        if old and old.holds(files):
            return old
        keep_freed_memory()
        backbone = Backbone(backbone_name, windows)
        if old and not old.spec.matches(backbone.spec):
            raise InputError(
                f"{backbone_name} has changed since it made {path}. Delete that file to extract "
                "again, or give the earlier model as a folder."
            )
        stamps = dict(zip(old.names, old.stamps, strict=True)) if old else {}
        stamps |= {name: file.stamp for name, file in files.items()}
        writer = StoreWriter(path, backbone.spec, stamps, [len(backbone.boxes)] * len(stamps))
        with closing(writer):
            _reuse_earlier_work(writer, list(stamps.items()), backbone.spec)
            names = list(stamps)
            _extract_rows(writer, {row: files[names[row]] for row in writer.pending()}, backbone)
            writer.finish()
        return FeatureStore(path)


def _reuse_earlier_work(
    writer: StoreWriter, images: Sequence[tuple[str, str]], spec: FeatureSpec
) -> None:
    for path in [writer.path, *unfinished_stores(writer.path)]:
        if path == writer.partial or not path.exists():
            continue
        earlier = FeatureStore(path, unfinished=True)
        if earlier.spec.matches(spec):
            done = np.flatnonzero(earlier.written)
            rows = {(earlier.names[row], earlier.stamps[row]): row for row in done}
            for row in writer.pending():
                if images[row] in rows:
                    writer.write(row, **earlier.image(rows[images[row]]))
            writer.save()


def _extract_rows(writer: StoreWriter, files: dict[int, File], backbone: Backbone) -> None:
    rows, faults = list(files), []
    results = encode_images(list(files.values()), backbone)
    progress = tqdm(results, "Extracting features", len(rows), unit="image", mininterval=1)
    for result, row in zip(progress, rows, strict=True):
        if isinstance(result, InputError):
            faults.append(str(result))
        else:
            writer.write(row, regions=result[0], boxes=backbone.boxes.numpy(), grid=result[1])
    if faults:
        raise InputError(
            f"{some_of(faults, shown=10)}. Replace or remove what is unreadable and run the same "
            "command again; the other images' features are kept."
        )


def encode_images(
    files: Sequence[File], backbone: Backbone
) -> Iterator[tuple[np.ndarray, np.ndarray] | InputError]:
    """Each file's regions and grid, or why it is unreadable. Decoding runs a batch ahead."""

    def read(file: File) -> np.ndarray | InputError:
        try:
            return backbone.read(file)
        except InputError as fault:
            return fault

    size = 128 if backbone.device.type == "cuda" else 8
    with ThreadPoolExecutor() as pool:
        upcoming = pool.map(read, files[:size])
        for start in range(size, len(files) + size, size):
            decoded, upcoming = list(upcoming), pool.map(read, files[start : start + size])
            readable = [pixels for pixels in decoded if isinstance(pixels, np.ndarray)]
            features = zip(*backbone(readable), strict=True) if readable else iter(())
            yield from (p if isinstance(p, InputError) else next(features) for p in decoded)
