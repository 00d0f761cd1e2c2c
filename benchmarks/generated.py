"""Random inputs with the sizes and distributions of the real datasets."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import orjson
from PIL import Image

from datamodules.features.spec import Features, FeatureSpec
from datamodules.features.writer import Planned, fill_store

WORDS, ANSWERS, FEATURE_SIZE = 19_900, 30_000, 2048
QUESTIONS_AN_IMAGE, WORDS_A_QUESTION = 5.4, 6
# Choices for a question's first words, so that 512 questions have about as many distinct openings
# as VQA v2's do: 60 for every 100 words.
OPENING_WORDS = 19, 6, 10, 6, 20
REGIONS, OBJECTS = 50, 35  # An image's in Visual Genome v1.2
NAMES, QUALITIES = 30_000, 15_000
FILLERS = "a the on of is in with and near behind".split()


def zipf(
    chance: np.random.Generator, prefix: str, kinds: int | np.ndarray, count: int
) -> list[str]:
    ranks = (kinds ** chance.random(count)).astype(int)
    return [f"{prefix}{rank}" for rank in ranks.tolist()]


def question_lengths(chance: np.random.Generator, count: int) -> np.ndarray:
    return 3 + chance.negative_binomial(6, 6 / (WORDS_A_QUESTION + 3), count)


def questions(chance: np.random.Generator, count: int) -> list[str]:
    lengths = question_lengths(chance, count)
    places = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    kinds = np.array([*OPENING_WORDS, WORDS]).take(places, mode="clip")
    words, ends = zipf(chance, "w", kinds, len(kinds)), np.cumsum(lengths).tolist()
    return [" ".join(words[a:b]) + "?" for a, b in zip([0, *ends], ends, strict=False)]


def votes(chance: np.random.Generator, count: int, kinds: int) -> Iterator[list[dict[str, object]]]:
    """Ten a question, of which about seven agree."""
    given = (kinds ** chance.random((count, 10))).astype(int)
    for row in np.where(chance.random(given.shape) < 0.67, given[:, :1], given).tolist():
        yield [
            {"answer": f"a{rank}", "answer_confidence": "yes", "answer_id": number}
            for number, rank in enumerate(row, 1)
        ]


def write_vqa(root: Path, counts: dict[str, int], answers: int = ANSWERS) -> list[str]:
    """Returns the images' names. An image has 3 questions or more, and a few have dozens."""
    chance, names = np.random.default_rng(0), list[str]()
    root.mkdir(parents=True, exist_ok=True)
    for split, count in counts.items():
        each = 3 + chance.negative_binomial(0.6, 0.6 / (QUESTIONS_AN_IMAGE - 2.4), count)
        images = (len(names) + np.repeat(np.arange(count), each)[:count]).tolist()
        names += [f"COCO_{split}2014_{image:012}.jpg" for image in range(images[0], images[-1] + 1)]
        ids = [{"image_id": image, "question_id": n} for n, image in enumerate(images)]
        asked = [i | {"question": q} for i, q in zip(ids, questions(chance, count), strict=True)]
        path = root / f"v2_OpenEnded_mscoco_{split}2014_questions.json"
        path.write_bytes(orjson.dumps({"questions": asked}))
        kinds = {"question_type": "what", "multiple_choice_answer": "a1", "answer_type": "other"}
        pairs = zip(ids, votes(chance, count, answers), strict=True)
        entries = b",".join(orjson.dumps(i | kinds | {"answers": given}) for i, given in pairs)
        path = root / f"v2_mscoco_{split}2014_annotations.json"
        path.write_bytes(b'{"annotations":[' + entries + b"]}")
    return names


def write_vizwiz(root: Path, counts: dict[str, int]) -> list[str]:
    chance, names = np.random.default_rng(1), list[str]()
    root.mkdir(parents=True, exist_ok=True)
    for split, count in counts.items():
        names += (own := [f"VizWiz_{split}_{number:08}.jpg" for number in range(count)])
        rows = zip(own, questions(chance, count), votes(chance, count, ANSWERS), strict=True)
        kinds = {"answerable": 1, "answer_type": "other"}
        entries = [{"image": i, "question": q, "answers": a} | kinds for i, q, a in rows]
        (root / f"{split}.json").write_bytes(orjson.dumps(entries))
    return names


def write_store(path: Path, names: Sequence[str], regions: int, size: int = FEATURE_SIZE) -> Path:
    """The images lie in a shuffled order, and none is left in the system's file cache."""
    chance = np.random.default_rng(2)
    pool = chance.normal(size=(4096 + regions, size)).clip(0).astype(np.float16)
    boxes = np.sort(chance.random((regions, 2, 2)), axis=1).reshape(-1, 4)

    def produce(pending: list[str]) -> Iterator[tuple[str, Features]]:
        for name, at in zip(pending, chance.integers(4096, size=len(pending)), strict=True):
            yield name, Features(pool[at : at + regions], boxes, pool[at : at + 1])

    plan = {names[row]: Planned("", regions) for row in chance.permutation(len(names))}
    fill_store(path, FeatureSpec("generated", "generated", [], 0, size, size), plan, produce)
    forget(path)
    return path


def forget(path: Path) -> None:
    """Drop a file from the system's cache, so that it is next read from the disk."""
    if hasattr(os, "posix_fadvise"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def write_photographs(folder: Path, count: int) -> None:
    """Smooth noise with grain, in turn at COCO's usual size and at VizWiz's."""

    def write(number: int) -> None:
        chance = np.random.default_rng([3, number])
        size = [(640, 480), (968, 1296)][number % 2]
        coarse = Image.fromarray(chance.integers(240, size=(24, 24, 3), dtype=np.uint8)).resize(
            size
        )
        grain = chance.integers(16, size=(size[1], size[0], 1), dtype=np.uint8)
        Image.fromarray(np.asarray(coarse).clip(0, 239) + grain).save(
            folder / f"{number}.jpg", quality=90
        )

    folder.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, range(count)))


def write_visual_genome(folder: Path, images: int) -> None:
    """Words follow Zipf's law; a description has two objects, one attribute and two fillers."""
    chance = np.random.default_rng(0)
    names = ("image_data", "objects", "attributes", "region_descriptions")
    with ExitStack() as stack:
        files = [stack.enter_context((folder / f"{name}.json").open("wb")) for name in names]
        for number in range(images):
            things, qualities = (
                zipf(chance, "thing", NAMES, 2 * REGIONS),
                zipf(chance, "quality", QUALITIES, REGIONS),
            )
            boxes = chance.integers(-1, 400, (REGIONS, 4)).tolist()
            objects = [
                {
                    "object_id": n,
                    "x": x,
                    "y": y,
                    "w": w,
                    "h": h,
                    "names": [things[n]],
                    "synsets": [],
                }
                for n, (x, y, w, h) in enumerate(boxes[:OBJECTS])
            ]
            regions = [
                {"region_id": n, "image_id": number, "x": x, "y": y, "width": w, "height": h}
                | {"phrase": f"A {qualities[n]} {things[n]} {FILLERS[n % 10]} {things[-n]}."}
                for n, (x, y, w, h) in enumerate(boxes)
            ]
            described = [one | {"attributes": [qualities[n]]} for n, one in enumerate(objects)]
            entries = (
                {"image_id": number, "url": f"{number}.jpg", "width": 800, "height": 600},
                {"image_id": number, "objects": objects},
                {"image_id": number, "attributes": described},
                {"id": number, "regions": regions},
            )
            for file, entry in zip(files, entries, strict=True):
                start, end = b"," if number else b"[", b"]" if number == images - 1 else b""
                file.write(start + orjson.dumps(entry) + end)
