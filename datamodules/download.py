"""`cli.py download`: an official dataset's files, into the folder that its configs read."""

import logging
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from datamodules.cache import require_room
from datamodules.errors import InputError, some_of
from datamodules.readers import visual_genome, vizwiz, vqa
from datamodules.readers.dataset import SPLITS
from datamodules.transfers import Remote

log = logging.getLogger(__name__)

READERS = {"vqa": vqa, "vizwiz": vizwiz, "visual-genome": visual_genome}
OPTIONAL = (vizwiz.PUBLIC_TEST_ANSWERS, *(f"{name}.json.zip" for name in visual_genome.OPTIONAL))


def download(
    dataset: Literal["vqa", "vizwiz", "visual-genome"],
    /,
    output: Path | None = None,
    splits: Sequence[str] = SPLITS,
    images: bool = True,
    dry_run: bool = False,
    mirror: str | None = None,
) -> None:
    """Fetch a dataset's archives, which training reads as they are. Run it again to resume.

    Args:
        dataset: VQA v2, VizWiz or Visual Genome.
        output: The folder. The default is the one under data/ that the shipped configs name.
        splits: Any of train, val and test. Visual Genome has none.
        images: Fetch the photographs too. With imported features, they are not needed.
        dry_run: Only list the files and their sizes.
        mirror: The address of a folder that has the same files, under the same names.
    """
    if unknown := sorted(set(splits) - set(SPLITS)):
        raise InputError(f"--splits has {some_of(unknown)}. Choose among {', '.join(SPLITS)}.")
    folder = output or Path("data", dataset.replace("-", "_"))
    urls = (url for split in splits for url in READERS[dataset].addresses(split, images))
    wanted: dict[Path, Remote] = {}
    for name, url in {url.rpartition("/")[2]: url for url in urls}.items():
        url = f"{mirror.rstrip('/')}/{name}" if mirror else url
        if (folder / name).exists():
            if name.endswith(".zip") and not zipfile.is_zipfile(folder / name):
                raise InputError(f"{folder / name} is cut short. Delete it, and run this again.")
            log.info("%12s  %s", "present", name)
        elif remote := Remote.at(url):
            log.info("%9.1f MB  %s", remote.size / 1e6, url)
            wanted[folder / name] = remote
        elif name in OPTIONAL:
            log.info("%12s  %s, which is optional", "not offered", name)
        else:
            raise InputError(
                f"The server does not offer {url}. Save that file from elsewhere as "
                f"{folder / name}, or give --mirror."
            )

    needed = sum(remote.remaining(path) for path, remote in wanted.items())
    log.info("%.2f GB to download into %s", needed / 1e9, folder)
    if dry_run:
        return
    folder.mkdir(parents=True, exist_ok=True)
    require_room(folder, needed, "the download")
    for path, remote in wanted.items():
        remote.save(path)
    log.info("%s is complete", folder)
