"""`cli.py import-features`: other projects' feature files, streamed into a store."""

import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from datamodules.cache import locked
from datamodules.errors import InputError, some_of
from datamodules.features.published import arrays, hdf5, tsv
from datamodules.features.published.entry import Entry
from datamodules.features.spec import Features, FeatureSpec
from datamodules.features.store import FeatureStore
from datamodules.features.writer import Planned, fill_store
from datamodules.files import File, naming_damage, walk

log = logging.getLogger(__name__)

# Bottom-up's shards end in their number.
_KIND = re.compile(r"(?i)\.(?:(?P<tsv>tsv(\.\d+)?)|(?P<hdf5>hdf5|h5)|(?P<arrays>np[yz]))$")


def import_features(
    inputs: Sequence[Path],
    /,
    output: Path,
    name: str = "imported",
    skip_unreadable: bool = False,
    replace: bool = False,
) -> None:
    """Stream features that you already have into an HDF5 feature store.

    Args:
        inputs: TSV, HDF5, .npz or .npy files, or folders or zip archives of them.
        output: The store. An existing one gains the images that are new.
        name: Says what made the features. Stores and checkpoints fit only if their names agree.
        skip_unreadable: Finish the store without the damaged rows, instead of stopping at the end.
        replace: Overwrite the images that the store has with other features.
    """
    files = _files(inputs, output)
    with locked(output):
        plan, size, faults = _survey(files)
        listed = [f"{place}: {reason}" for place, reason in faults.items()]
        if not size:
            cause = listed[0] if listed else f"{some_of(inputs)} holds no features"
            raise InputError(f"{cause}. Give TSV, HDF5, .npz or .npy files in a known layout.")
        spec = FeatureSpec(name, name, [], 0, size, size)
        if output.exists():
            spec.require((old := FeatureStore(output)).spec, output, "this import")
            stored = zip(old.names, old.stamps, strict=True)
            changed = [name for name, stamp in stored if name in plan and plan[name].stamp != stamp]
            if changed and not replace:
                raise InputError(
                    f"{output} has other features for {some_of(changed)}. Datasets can share "
                    "ids: choose another --output, or add --replace to overwrite them."
                )

        def produce(names: list[str]) -> Iterator[tuple[str, Features]]:
            pending = set(names)
            for entry in _entries(files, "Writing") if pending else ():
                if entry.name in pending and entry.place not in faults:
                    pending.remove(entry.name)
                    yield entry.name, _loaded(entry, plan[entry.name], size)
            if pending:
                raise InputError(f"{inputs[0]} changed during the import. Run the command again.")

        fill_store(output, spec, plan, produce, finish=skip_unreadable or not faults)
    if faults and not skip_unreadable:
        raise InputError(
            f"{some_of(listed, shown=10)}. Repair that and run the same command again, or add "
            f"--skip_unreadable. The features of the other {len(plan):,} images are kept; to add "
            "repaired rows to them takes as much free disk again."
        )
    for fault in listed:
        log.warning("Left out %s", fault)
    log.info("%s holds %s images from %s", output, f"{len(FeatureStore(output).names):,}", spec)


def _survey(files: Mapping[str, File]) -> tuple[dict[str, Planned], int, dict[str, str]]:
    """A first reading gives the sound images, their features' size, and each damaged place."""
    sound: list[tuple[str, str, Planned, int]] = []
    faults: dict[str, str] = {}
    for entry in _entries(files, "Checking"):
        try:
            features = entry.load()
        except Exception as error:  # NumPy, zipfile and h5py each have many ways to meet damage.
            reason = f"{error} is missing" if isinstance(error, KeyError) else error
            faults[entry.place] = f"cut short or damaged ({reason})"
        else:
            sound.append((entry.name, entry.place, _planned(features), features.grid.shape[1]))
    sizes = Counter(size for *_, size in sound if size)
    # A row that was cut between two numbers can pass for one with fewer features a region.
    size = max(sizes, key=lambda size: (sizes[size], size), default=0)
    plan: dict[str, Planned] = {}
    first: dict[str, str] = {}
    for name, place, planned, own_size in sound:
        if own_size not in (0, size):
            faults[place] = f"it has {own_size} features a region, where the others have {size}"
        elif plan.setdefault(name, planned) != planned:
            advice = "datasets that share ids each need a store"
            faults[place] = f"{name} has other features at {first[name]} ({advice})"
        else:
            first.setdefault(name, place)
    return plan, size, faults


def _planned(features: Features) -> Planned:
    checksum = 0
    for array in features:
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return Planned(f"crc{checksum}", len(features.regions))


def _loaded(entry: Entry, planned: Planned, size: int) -> Features:
    features = entry.load()
    if _planned(features) != planned:
        raise InputError(f"{entry.place} changed during the import. Run the command again.")
    return features if features.grid.size else features._replace(grid=np.zeros((1, size)))


def _files(inputs: Sequence[Path], output: Path) -> dict[str, File]:
    if absent := [root for root in inputs if not root.exists()]:
        raise InputError(f"There is no {some_of(absent)}. Check the path.")
    for root in filter(Path.is_file, inputs):
        if not _KIND.search(root.name) and root.suffix.lower() not in (".zip", ".pkl"):
            log.warning("Leaving out %s: it is not a .tsv, .hdf5, .h5, .npz, .npy or .zip", root)
    found = (file for root in inputs for _, file in walk(root))
    return {str(file): file for file in found if file.path.absolute() != output.absolute()}


def _entries(files: Mapping[str, File], title: str) -> Iterator[Entry]:
    def of_every_file() -> Iterator[Entry]:
        for file in files.values():
            with naming_damage(file):
                match (kind := _KIND.search(file.name)) and kind.lastgroup:
                    case "tsv":
                        yield from tsv.entries(file)
                    case "hdf5":
                        yield from hdf5.entries(file)
                    case "arrays":
                        yield from arrays.entries(file, files)

    return iter(tqdm(of_every_file(), title, unit="image", mininterval=1, delay=1))
