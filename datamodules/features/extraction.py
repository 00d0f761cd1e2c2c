"""Running a backbone over images, once each, into a feature store."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tqdm import tqdm

from datamodules.cache import locked
from datamodules.errors import InputError, some_of
from datamodules.features.backbone import Backbone, Pixels
from datamodules.features.images import SUFFIXES
from datamodules.features.spec import DEFAULT_BACKBONE, DEFAULT_WINDOWS, Features
from datamodules.features.store import FeatureStore
from datamodules.features.writer import Planned, fill_store
from datamodules.files import File, walk
from datamodules.memory import keep_freed_memory

log = logging.getLogger(__name__)


def extract(
    images: Path,
    output: Path,
    backbone: str = DEFAULT_BACKBONE,
    windows: Sequence[int] = DEFAULT_WINDOWS,
    detector: str | None = None,
) -> None:
    """Run a frozen backbone over a folder of images into an HDF5 feature store.

    Args:
        images: A folder, searched with its subfolders, or a zip archive.
        output: The store. An existing one gains the images that are new or have changed.
        backbone: A Hugging Face vision model, by name or folder.
        windows: The regions: for each n, n x n square windows that overlap by half.
        detector: A DETR model, such as facebook/detr-resnet-50, whose boxes become regions too.
    """
    if not images.exists():
        raise InputError(f"--images {images} does not exist. Give the folder of your images.")
    files: dict[str, File] = {}
    for name, file in walk(images):
        if name.lower().endswith(SUFFIXES):
            files.setdefault(name, file)
    if not files:
        raise InputError(f"{images} holds no image ({' '.join(SUFFIXES)}). Check --images.")
    model = Backbone(backbone, windows, detector)
    if output.exists():
        model.spec.require(FeatureStore(output).spec, output, "this extraction")
    store = update_store(output, files, lambda: model)
    log.info("%s holds %s images from %s", output, f"{len(store.names):,}", store.spec)


def update_store(
    path: Path, files: Mapping[str, File], load: Callable[[], Backbone]
) -> FeatureStore:
    """The store at `path`, after adding whichever of `files` it lacks or has an old version of."""
    with locked(path):
        old = FeatureStore(path) if path.exists() else None
        if old and old.holds(files):
            return old
        keep_freed_memory()
        backbone = load()
        if old and not old.spec.matches(backbone.spec):
            raise InputError(
                f"{backbone.spec.backbone} has changed since it made {path}. Delete that file to "
                "extract again, or give the earlier model as a folder."
            )

        def produce(names: list[str]) -> Iterator[tuple[str, Features | InputError]]:
            results = encode_images([files[name] for name in names], backbone)
            bar = tqdm(results, "Extracting features", len(names), unit="image", mininterval=1)
            return zip(names, bar, strict=True)

        plan = {name: Planned(file.stamp, backbone.regions) for name, file in files.items()}
        if faults := fill_store(path, backbone.spec, plan, produce):
            raise InputError(
                f"{some_of(list(faults.values()), shown=10)}. Replace or remove what is unreadable "
                "and run the same command again; the other images' features are kept."
            )
        return FeatureStore(path)


def encode_images(files: Sequence[File], backbone: Backbone) -> Iterator[Features | InputError]:
    """Each file's features, or why it is unreadable. Decoding runs a batch ahead."""

    def read(file: File) -> Pixels | InputError:
        try:
            return backbone.read(file)
        except InputError as fault:
            return fault

    size = 128 if backbone.device.type == "cuda" else 8
    with ThreadPoolExecutor() as pool:
        upcoming = pool.map(read, files[:size])
        for start in range(size, len(files) + size, size):
            decoded, upcoming = list(upcoming), pool.map(read, files[start : start + size])
            readable = [pixels for pixels in decoded if not isinstance(pixels, InputError)]
            features = iter(backbone(readable) if readable else ())
            yield from (p if isinstance(p, InputError) else next(features) for p in decoded)
