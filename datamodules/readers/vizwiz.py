"""VizWiz-VQA (Gurari et al. 2018), in its 2018, 2020 and 2023 releases."""

import logging
import tarfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

from datamodules.cache import built_once, digest, stamp
from datamodules.files import File, naming_damage
from datamodules.readers.dataset import Dataset, Record, Split, official_format
from datamodules.readers.official import Downloaded
from datamodules.scoring.rules import VIZWIZ

log = logging.getLogger(__name__)

URL = "https://vizwiz.cs.colorado.edu"
PUBLIC_TEST_ANSWERS = "VQA_test.json"

# Releases before 2023 have all three; like the evaluators, we score them as different answers.
UNANSWERABLE = ("unanswerable", "unsuitable", "unsuitable image")


class VizWiz(Downloaded, Dataset):
    """VizWiz's annotations and images, zipped or unpacked."""

    rule = VIZWIZ
    title, download_name = "VizWiz", "vizwiz"

    def folders(self) -> list[Path]:
        """The 2018 release is a tar.gz, which has no random access: it is unpacked once."""
        folders = super().folders()
        if not any(self.root.rglob("train.json")):
            folders += [self._unpacked(archive) for archive in self.root.glob("VizWiz*.tar.gz")]
        return folders

    def _unpacked(self, archive: Path) -> Path:
        folder = self.cache / "unpacked" / digest(archive, stamp(archive))

        def unpack(done: Path) -> None:
            log.info("Unpacking %s into %s", archive, folder)
            with naming_damage(archive, tarfile.TarError, EOFError), tarfile.open(archive) as tar:
                tar.extractall(folder, filter="data")
            done.touch()

        built_once(folder / ".complete", unpack)
        return folder

    def annotations(self, split: Split) -> list[File]:
        names = [PUBLIC_TEST_ANSWERS] * (split == "test") + [f"{split}.json"]
        return [self.files[name] for name in names if name in self.files][:1]

    def read(self, split: Split) -> list[Record]:
        [file] = self.annotations(split)
        return parse(file.json(), file)

    def how_to_get(self, split: Split) -> str:
        return f"the {split} split. {self.how_to_download(addresses(split, images=True))}"

    def how_to_get_images(self, missing: Sequence[str]) -> str:
        splits = [s for s in ("train", "val", "test") if any(f"_{s}_" in name for name in missing)]
        urls = [addresses(split, images=True)[-1] for split in splits]
        return self.how_to_download_images(urls)

    @staticmethod
    def entry(record: Record) -> dict[str, Any]:
        return {"image": record.image}

    @staticmethod
    def key(entry: Mapping[str, Any]) -> Hashable:
        return str(entry["image"])


def addresses(split: str, images: bool) -> list[str]:
    return [
        f"{URL}/VizWiz_final/vqa_data/Annotations.zip",
        *[f"{URL}/VizWiz_all_answers/{PUBLIC_TEST_ANSWERS}"] * (split == "test"),
        *[f"{URL}/VizWiz_final/images/{split}.zip"] * images,
    ]


def is_official(content: Any) -> bool:
    """Whether parsed JSON is VizWiz's rather than a user's table, which has the same keys."""
    first = content[0] if isinstance(content, list) and content else None
    if not isinstance(first, dict):
        return False
    if "answers" in first or "answer" in first:
        return "answerable" in first and "answer_type" in first
    return str(first.get("image")).startswith("VizWiz_")


def parse(content: Any, file: File) -> list[Record]:
    with official_format(file, "VizWiz"):
        return [
            Record(
                number,
                entry["image"],
                entry["question"].strip(),
                tuple([vote["answer"] for vote in entry.get("answers", ())]),
                entry.get("answer_type", ""),
                int(entry.get("answerable", -1)),
            )
            for number, entry in enumerate(content, 1)
        ]
