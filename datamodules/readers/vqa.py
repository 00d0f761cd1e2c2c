"""VQA v2 (Goyal et al. 2017), as visualqa.org publishes it."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from datamodules.errors import InputError, some_of
from datamodules.files import File
from datamodules.readers.dataset import Dataset, Record, Split, official_format
from datamodules.readers.official import Downloaded
from datamodules.scoring.rules import VQA

COCO_SPLITS = {"train": "train2014", "val": "val2014", "test": "test2015"}
ANNOTATIONS_URL = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
IMAGES_URL = "http://images.cocodataset.org/zips"


class VQAv2(Downloaded, Dataset):
    """VQA v2's question, annotation and COCO image archives, zipped or unpacked."""

    rule = VQA
    title = "VQA v2"

    def annotations(self, split: Split) -> list[File]:
        names = [f"v2_OpenEnded_mscoco_{COCO_SPLITS[split]}_questions.json"]
        if split != "test":
            names.append(f"v2_mscoco_{COCO_SPLITS[split]}_annotations.json")
        return [self.files[name] for name in names] if set(names) <= self.files.keys() else []

    def read(self, split: Split) -> list[Record]:
        asked, *annotated = self.annotations(split)
        with official_format(asked, self.title):
            records = [
                Record(
                    entry["question_id"],
                    f"COCO_{COCO_SPLITS[split]}_{entry['image_id']:012}.jpg",
                    entry["question"].strip(),
                )
                for entry in asked.json()["questions"]
            ]
        if not annotated:
            return records
        answered = {r.number: r for r in parse_annotations(annotated[0].json(), annotated[0])}
        if unanswered := [record.number for record in records if record.number not in answered]:
            raise InputError(
                f"{annotated[0]} has no answers for question {some_of(unanswered)} of {asked}. "
                "Use both files of one release."
            )
        return [answered[r.number]._replace(image=r.image, question=r.question) for r in records]

    def has_answers(self, split: Split) -> bool:
        return len(self.annotations(split)) == 2

    def how_to_get(self, split: Split) -> str:
        kinds = ["Questions"] if split == "test" else ["Questions", "Annotations"]
        urls = [f"{ANNOTATIONS_URL}/v2_{kind}_{split.title()}_mscoco.zip" for kind in kinds]
        urls.append(f"{IMAGES_URL}/{COCO_SPLITS[split]}.zip")
        return "\n    ".join([f"the {split} split. Download into that folder:", *urls])

    def how_to_get_images(self, missing: Sequence[str]) -> str:
        urls = sorted({f"{IMAGES_URL}/{name.split('_')[1]}.zip" for name in missing})
        return f"Download {' and '.join(urls)} into that folder, or set the dataset's `images`."

    @staticmethod
    def entry(record: Record) -> dict[str, Any]:
        return {"question_id": record.number}

    @staticmethod
    def key(entry: Mapping[str, Any]) -> Hashable:
        return int(entry["question_id"])


def parse_annotations(content: Any, file: File) -> list[Record]:
    """Records with answers only: the questions and image names stand in another file."""
    with official_format(file, "VQA v2 annotation"):
        return [
            Record(
                entry["question_id"],
                "",
                "",
                tuple([vote["answer"] for vote in entry["answers"]]),
                entry["answer_type"],
            )
            for entry in content["annotations"]
        ]
