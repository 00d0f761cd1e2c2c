"""Telling a folder's layout from its files, so that a bare path can name any dataset."""

from pathlib import Path

from datamodules.readers import vizwiz
from datamodules.readers.dataset import SPLITS, Dataset
from datamodules.readers.folder import Folder
from datamodules.readers.rows import SUFFIXES
from datamodules.readers.vqa import VQAv2


def as_dataset(given: Path | Dataset, cache: Path) -> Dataset:
    if isinstance(given, Dataset):
        given.cache = cache
        return given
    folder = Folder(given)
    own = [path for path in folder.tables.values() if path.stem.lower() in SPLITS]
    if folder.root.is_file() and folder.root.suffix.lower() in SUFFIXES:
        return folder
    if any(path.suffix.lower() != ".json" for path in own):
        return folder
    vqa = VQAv2(given)
    if not own and any(name.startswith("v2_") for name in vqa.files):
        return vqa
    candidate = as_dataset(vizwiz.VizWiz(given), cache)
    found = candidate.annotations("val") or candidate.annotations("train")
    return candidate if found and vizwiz.is_official(found[0].json()) else folder
