"""Pretraining's (answer, image, box, description) examples as arrays, built once and cached."""

import logging
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import count
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import orjson

from datamodules.cache import built_once, digest
from datamodules.errors import InputError
from datamodules.mapped import create_mappable, mapped
from datamodules.readers.visual_genome import Box, Photo, VisualGenome
from datamodules.splits import image_identity
from datamodules.tasks.blanks import BLANK, Blanker
from datamodules.tasks.visual_words import VisualWords, find_visual_words, object_word
from datamodules.text import tokenise

log = logging.getLogger(__name__)

LAYOUT_VERSION = 1  # Part of the cache key: raise it when the examples or their arrays change.


class Blanks(NamedTuple):
    """One row an example, ordered by image and then kind (0 for objects, 1 for attributes)."""

    bounds: np.ndarray  # (2 * images + 1,) where each (image, kind) starts
    answer: np.ndarray
    box: np.ndarray
    start: np.ndarray  # The description is tokens[start : start + length]
    length: np.ndarray
    tokens: np.ndarray

    def descriptions(
        self, rows: np.ndarray, word_ids: np.ndarray, width: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those rows' words as (rows, width) ids that 0 pads, and their lengths."""
        lengths, places = np.asarray(self.length[rows]), self.start[rows, None] + np.arange(width)
        tokens = word_ids[self.tokens[places.clip(max=len(self.tokens) - 1)]]
        return np.where(np.arange(width) < lengths[:, None], tokens, 0), lengths


class Corpus:
    """The examples of the photographs that are not among `excluded` image names."""

    def __init__(self, genome: VisualGenome, excluded: Collection[str], cache: Path) -> None:
        self.key = digest(
            LAYOUT_VERSION,
            [(str(file), file.version) for file in genome.annotations()],
            [genome.objects, genome.attributes, genome.min_count],
            [genome.max_tokens, genome.labelled_boxes],
            sorted(excluded),
        )
        path = cache / "regions" / f"{self.key}.h5"
        built_once(path, lambda temporary: _write(temporary, genome, excluded))
        with h5py.File(path, locking=False) as file:
            facts = orjson.loads(file["facts"][()].tobytes())
            self.blanks = Blanks(*(mapped(path, file[name]) for name in Blanks._fields))
        self.words = VisualWords(**facts["words"])
        self.images: list[str] = facts["images"]
        self.identities: list[str] = facts["identities"]
        self.pool: list[str] = facts["pool"]
        self.dropped: dict[str, int] = facts["dropped"]


def photo_identities(genome: VisualGenome, cache: Path) -> set[str]:
    """Every name under which another dataset may have one of the photographs."""

    def write(path: Path) -> None:
        photos = genome.photos(Counter()).values()
        path.write_bytes(
            orjson.dumps([n for p in photos for n in (_identity(p), image_identity(p.name))])
        )

    listing = genome.annotations()[0]
    path = cache / "regions" / f"{digest(str(listing), listing.version)}.json"
    return set(orjson.loads(built_once(path, write).read_bytes()))


def _identity(photo: Photo) -> str:
    return f"coco:{photo.coco_id}" if photo.coco_id else image_identity(photo.name)


def _write(path: Path, genome: VisualGenome, excluded: Collection[str]) -> None:
    log.info("Finding the visual words and blanks in %s, once", genome.root)
    dropped: Counter[str] = Counter()
    barred, photos = set(map(image_identity, excluded)), genome.photos(dropped)
    for number, photo in list(photos.items()):
        if not barred.isdisjoint([_identity(photo), image_identity(photo.name)]):
            dropped["image: in a VQA evaluation split"] += 1
            del photos[number]
    words = find_visual_words(genome, photos)

    pool: dict[str, int] = defaultdict(count().__next__)
    owners, answers, lengths, tokens = (array("i") for _ in range(4))
    boxes = array("f")
    for image, box, answer, description in _examples(genome, photos, words, dropped):
        owners.append(image)
        answers.append(answer)
        boxes.extend(box)
        lengths.append(len(description))
        tokens.extend(map(pool.__getitem__, description))
    images, owner = np.unique(owners, return_inverse=True)
    if len(images) < 2:
        raise InputError(
            f"{genome.root} gives examples on fewer than two images (left out: {dict(dropped)}). "
            "Add labelled images, or lower the dataset's `min_count`."
        )
    dropped["image: has no example"] = len(photos) - len(images)

    group = 2 * owner + (np.asarray(answers) >= len(words.objects))
    # Shuffled within each group, so that any run of neighbours is a fair sample of it.
    order = np.random.default_rng(0).permutation(len(group))
    order = order[np.argsort(group[order], kind="stable")]
    blanks = Blanks(
        bounds=np.searchsorted(group[order], np.arange(2 * len(images) + 1)),
        answer=np.asarray(answers)[order],
        box=np.asarray(boxes).reshape(-1, 4).astype(np.float16)[order],
        start=(np.cumsum(lengths, dtype=np.int64) - lengths)[order],
        length=np.asarray(lengths)[order],
        tokens=np.asarray(tokens),
    )
    facts = {
        "words": words._asdict(),
        "images": [photos[number].name for number in images.tolist()],
        "identities": [_identity(photos[number]) for number in images.tolist()],
        "pool": list(pool),
        "dropped": dict(sorted((+dropped).items())),
    }
    with create_mappable(path) as file:
        file.update(blanks._asdict(), facts=np.frombuffer(orjson.dumps(facts), np.uint8))


def _examples(
    genome: VisualGenome, photos: dict[int, Photo], words: VisualWords, dropped: Counter[str]
) -> Iterator[tuple[int, Box, int, list[str]]]:
    numbers = {word: number for number, word in enumerate(words.all)}
    objects = {word: numbers[word] for word in words.objects}
    blankers = Blanker(objects), Blanker({word: numbers[word] for word in words.attributes})
    for image, box, phrase in genome.regions(photos):
        tokens = tokenise(phrase)
        if box is None:
            dropped["region: empty or outside the image"] += 1
        elif not tokens:
            dropped["region: no description"] += 1
        elif len(tokens) > genome.max_tokens:
            dropped["region: description too long"] += 1
        else:
            found = [blank for blanker in blankers for blank in blanker.blanks(tokens)]
            dropped["region: no visual word"] += not found
            yield from ((image, box, answer, description) for answer, description in found)
    for thing in genome.things("objects", photos) if genome.labelled_boxes else ():
        if thing.box is None:
            dropped["box: empty or outside the image"] += 1
        elif (word := object_word(thing.names[0])) not in objects:
            dropped["box: not a kept object word"] += 1
        else:
            yield thing.image_id, thing.box, objects[word], [BLANK]
