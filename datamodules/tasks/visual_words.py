"""The object and attribute words that pretraining learns to name."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from datamodules.readers.visual_genome import Photo, VisualGenome
from datamodules.scoring.rules import plain_spelling

COLOURS = frozenset(
    "white black blue green red brown yellow gray grey silver orange pink purple gold".split()
)
NOT_OBJECTS = COLOURS.union(
    "is it of on up down left right middle tall long short big small".split()
)
NOT_ATTRIBUTES = frozenset("is are it of on in at to with and or here there other".split())
TAGGED_DESCRIPTIONS = 200_000


class VisualWords(NamedTuple):
    """The two lists share no word. `synsets` has those that Visual Genome itself gives."""

    objects: list[str]
    attributes: list[str]
    synsets: dict[str, str]

    @property
    def all(self) -> list[str]:
        return self.objects + self.attributes


@lru_cache(maxsize=1 << 18)
def attribute_word(name: str) -> str:
    """A label spelled as a VQA answer.

    >>> attribute_word("is  Dark-Red.")
    'dark red'
    """
    first, _, rest = (word := plain_spelling(name)).partition(" ")
    return rest if rest and first in ("is", "are") else word


@lru_cache(maxsize=1 << 18)
def object_word(name: str) -> str:
    """An object's label without a leading colour or count; empty if it names no object.

    >>> object_word("two dogs"), object_word("a red fire hydrant"), object_word("left")
    ('dogs', 'red fire hydrant', '')
    """
    words = attribute_word(name).split()
    if len(words) == 2 and (words[0] in COLOURS or words[0].isdigit()):
        words = words[1:]
    word = " ".join(words)
    return "" if word.isdigit() or word in NOT_OBJECTS else word


def find_visual_words(genome: VisualGenome, photos: dict[int, Photo]) -> VisualWords:
    """From the boxes' labels and, where there is no attributes.json, the descriptions too."""
    names: Counter[str] = Counter()
    qualities: Counter[str] = Counter()
    senses: dict[str, Counter[str]] = defaultdict(Counter)
    for thing in genome.things("objects", photos):
        names[word := object_word(thing.names[0])] += 1
        if thing.synsets:
            senses[word][thing.synsets[0]] += 1
    if not genome.file("attributes"):
        for word, tag in _tagged(genome, photos):
            if tag in ("NN", "NNS") and word not in COLOURS:
                names[object_word(word)] += 1
            elif tag in ("JJ", "VBG") or word in COLOURS:
                qualities[attribute_word(word)] += 1
    objects = _commonest(names, genome.objects, genome.min_count)

    kept = set(objects)
    if genome.file("attributes"):
        for thing in genome.things("attributes", photos):
            if len(thing.names) == 1 and object_word(thing.names[0]) in kept:
                qualities.update(map(attribute_word, thing.attributes))
    for word in kept | NOT_ATTRIBUTES:
        del qualities[word]
    attributes = _commonest(qualities, genome.attributes, genome.min_count)

    synsets: dict[str, str] = {}
    for words, file in ((objects, "object_synsets"), (attributes, "attribute_synsets")):
        listed = genome.listed_synsets(file)
        synsets |= {word: listed[word] for word in words if word in listed}
    synsets |= {word: senses[word].most_common(1)[0][0] for word in objects if word in senses}
    return VisualWords(objects, attributes, synsets)


def _commonest(counts: Counter[str], limit: int, min_count: int) -> list[str]:
    frequent = [word for word, count in counts.items() if word and count >= min_count]
    return sorted(frequent, key=lambda word: (-counts[word], word))[:limit]


def _tagged(genome: VisualGenome, photos: dict[int, Photo]) -> Iterator[tuple[str, str]]:
    from textblob.en.taggers import PatternTagger  # Slow to import; needs no download.

    tagger = PatternTagger()
    for region in islice(genome.regions(photos), TAGGED_DESCRIPTIONS):
        tagged = tagger.tag(region.phrase.lower())
        yield from ((word, tag) for word, tag in tagged if word.isalpha() and len(word) > 1)
