"""What a dataset holds, and what is wrong with it, before any training."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from typing import Any

from tqdm import tqdm

from datamodules.errors import InputError
from datamodules.features.images import read_pixels
from datamodules.features.store import FeatureStore
from datamodules.files import File
from datamodules.questions import QuestionDataModule
from datamodules.readers.dataset import SPLITS
from datamodules.scoring.summary import percent
from datamodules.splits import also_in, image_identity
from datamodules.table import Table


def summarise(data: QuestionDataModule) -> dict[str, Any]:
    """Coverage is the most that the training answers could score, in percent."""
    dataset, answers = data.dataset, data.training_answers()
    tables = {split: data.table(split) for split in SPLITS if dataset.annotations(split)}
    images = {name for table in tables.values() for name in table.image.used()}
    shown = {split: set(map(dataset.image_key, t.image.used())) for split, t in tables.items()}
    return {
        "root": str(dataset.root),
        "splits": {
            split: {"questions": len(table), "images": len(table.image.used())}
            | _coverage(data, answers, table)
            for split, table in tables.items()
        },
        "training": {
            "questions": len(data.tables.train),
            "words": len(data.tables.train.tokens.used()),
            "answers": len(answers),
            "commonest_answers": answers[:10],
        },
        "shared": {
            f"{first} and {second}": {
                "images": len(shown[first] & shown[second]),
                "questions": int(also_in(tables[first], tables[second], dataset.image_key).sum()),
            }
            for first, second in combinations(tables, 2)
        },
        **_image_faults(data, sorted(images)),
    }


def overlap(source: QuestionDataModule, target: QuestionDataModule) -> dict[str, Any]:
    """How much of the target's training data the source's has too."""
    identity, theirs, ours = target.dataset.rule.identity, source.tables.train, target.tables.train
    answers = source.training_answers()
    images = set(map(image_identity, theirs.image.used()))
    return {
        "answers": len({*map(identity, answers)} & {*map(identity, target.training_answers())}),
        "words": len({*theirs.tokens.used()} & {*ours.tokens.used()}),
        "image_names": len(images.intersection(map(image_identity, ours.image.used()))),
        **_coverage(target, answers, ours),
    }


def _coverage(data: QuestionDataModule, answers: list[str], table: Table) -> dict[str, Any]:
    if not table.answers.pool:
        return {"answer_coverage": None}
    return {"answer_coverage": percent(data.dataset.rule.ceiling(answers, table.answers.rows()))}


def _image_faults(data: QuestionDataModule, names: list[str]) -> dict[str, list[str]]:
    dataset = data.dataset
    if paths := [path for path in (dataset.features, dataset.grid_features) if path]:
        absent = {name for path in paths for name in FeatureStore(path).index.absent(names)}
        return {"missing_images": sorted(absent), "unreadable_images": []}
    files = dataset.find_images(names)
    with ThreadPoolExecutor() as pool:
        faults = tqdm(pool.map(_fault, files.values()), "Reading images", len(files), delay=2)
        unreadable = list(filter(None, faults))
    missing = [name for name in names if name not in files]
    return {"missing_images": missing, "unreadable_images": unreadable}


def _fault(file: File) -> str | None:
    try:
        read_pixels(file, size=8, resample=0)
    except InputError as error:
        return str(error)
    return None
