"""VQA v2 (Goyal et al. 2017), as visualqa.org publishes it."""

import codecs
from collections.abc import Hashable, Mapping, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from datamodules.errors import InputError, some_of
from datamodules.files import File
from datamodules.readers.dataset import Dataset, Record, Split
from datamodules.readers.official import Downloaded
from datamodules.scoring.rules import VQA

COCO_SPLITS = {"train": "train2014", "val": "val2014", "test": "test2015"}
ANNOTATIONS_URL = "https://s3.amazonaws.com/cvmlp/vqa/mscoco/vqa"
IMAGES_URL = "http://images.cocodataset.org/zips"
NO_ANSWERS = Record(0, "", "")

Content = TypeVar("Content")
_answer_of = attrgetter("answer")


class _Question(Struct, gc=False):
    question_id: int
    image_id: int
    question: str


class _Vote(Struct, gc=False):
    answer: str


class _Annotation(Struct, gc=False):
    question_id: int
    answer_type: str
    answers: list[_Vote]


class _Questions(Struct):
    questions: list[_Question]


class _Annotations(Struct):
    annotations: list[_Annotation]


class VQAv2(Downloaded, Dataset):
    """VQA v2's question, annotation and COCO image archives, zipped or unpacked."""

    rule = VQA
    title, download_name = "VQA v2", "vqa"

    def annotations(self, split: Split) -> list[File]:
        names = [f"v2_OpenEnded_mscoco_{COCO_SPLITS[split]}_questions.json"]
        if split != "test":
            names.append(f"v2_mscoco_{COCO_SPLITS[split]}_annotations.json")
        return [self.files[name] for name in names] if set(names) <= self.files.keys() else []

    def read(self, split: Split) -> list[Record]:
        asked, *annotated = self.annotations(split)
        questions = _decoded(asked, _Questions, "question").questions
        if not annotated:
            return [_record(question, split, NO_ANSWERS) for question in questions]
        answered = {record.number: record for record in read_annotations(annotated[0])}
        if unanswered := [q.question_id for q in questions if q.question_id not in answered]:
            raise InputError(
                f"{annotated[0]} has no answers for question {some_of(unanswered)} of {asked}. "
                "Use both files of one release."
            )
        return [_record(question, split, answered[question.question_id]) for question in questions]

    def how_to_get(self, split: Split) -> str:
        return f"the {split} split. {self.how_to_download(addresses(split, images=True))}"

    def how_to_get_images(self, missing: Sequence[str]) -> str:
        urls = sorted({f"{IMAGES_URL}/{name.split('_')[1]}.zip" for name in missing})
        return self.how_to_download_images(urls)

    @staticmethod
    def entry(record: Record) -> dict[str, Any]:
        return {"question_id": record.number}

    @staticmethod
    def key(entry: Mapping[str, Any]) -> Hashable:
        return int(entry["question_id"])


def addresses(split: str, images: bool) -> list[str]:
    kinds = ["Questions"] if split == "test" else ["Questions", "Annotations"]
    urls = [f"{ANNOTATIONS_URL}/v2_{kind}_{split.title()}_mscoco.zip" for kind in kinds]
    return urls + [f"{IMAGES_URL}/{COCO_SPLITS[split]}.zip"] * images


def read_annotations(file: File) -> list[Record]:
    """Records with answers only: the questions and image names stand in another file."""
    return [
        Record(entry.question_id, "", "", tuple(map(_answer_of, entry.answers)), entry.answer_type)
        for entry in _decoded(file, _Annotations, "annotation").annotations
    ]


def _record(question: _Question, split: Split, answered: Record) -> Record:
    image = f"COCO_{COCO_SPLITS[split]}_{question.image_id:012}.jpg"
    text = question.question.strip()
    return Record(question.question_id, image, text, answered.answers, answered.answer_type)


def _decoded(file: File, kind: type[Content], title: str) -> Content:
    """Only the declared fields are built, which takes a fraction of the time and the memory."""
    try:
        return msgspec.json.decode(file.read().removeprefix(codecs.BOM_UTF8), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{file} is not in the VQA v2 {title} format: {error}. Use the file as it was "
            "downloaded."
        ) from error
