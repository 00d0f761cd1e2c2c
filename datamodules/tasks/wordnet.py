"""Word groups from WordNet's hierarchy: the task specifications of section 4.3."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from datamodules.errors import InputError
from datamodules.tasks.visual_words import COLOURS

log = logging.getLogger(__name__)

ALL_WORDS = "all"  # WordNet's parts of speech share no root, so this group stands for one.
WORDNET_URL = (
    "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/wordnet.zip"
)


def word_groups(
    words: Sequence[str], synsets: Mapping[str, str], min_size: int
) -> dict[str, list[str]]:
    """Each synset's words: those that have it as a strict ancestor. Names and words are sorted."""
    wordnet = _load_wordnet()
    members = defaultdict(set)
    for word in words:
        if synset := _synset_of(word, synsets.get(word), wordnet):
            for path in synset.hypernym_paths():
                for ancestor in path[:-1]:
                    members[ancestor.name()].add(word)
    large = {
        name: sorted(members[name]) for name in sorted(members) if len(members[name]) >= min_size
    }
    return {ALL_WORDS: sorted(words)} | large


def _synset_of(word: str, named: str | None, wordnet: Any) -> Any:
    """The one that Visual Genome names, or else TextBlob's first."""
    from nltk.corpus.reader.wordnet import WordNetError
    from textblob import Word

    if named:
        try:
            return wordnet.synset(named)
        except (WordNetError, ValueError):
            log.debug("WordNet has no synset %s", named)
    senses = Word(word.replace(" ", "_")).synsets
    if word in COLOURS:  # The first "white" is a person, and the first "orange" a fruit.
        senses = [sense for sense in senses if sense.lexname() == "noun.attribute"] or senses
    return next(iter(senses), None)


def _load_wordnet() -> Any:
    import nltk  # Takes a second, and a warm cache never needs it.
    from nltk.corpus import wordnet

    try:
        wordnet.ensure_loaded()
    except LookupError:
        log.info("Downloading WordNet (11 MB), once")
        nltk.download("wordnet", quiet=True)
        try:
            wordnet.ensure_loaded()
        except LookupError as error:
            raise InputError(
                f"WordNet is missing and could not be downloaded. Save {WORDNET_URL} as "
                f"{nltk.data.path[0]}/corpora/wordnet.zip, as a real copy that only you can "
                "write to, or set NLTK_DATA to a folder with such a corpora/."
            ) from error
    return wordnet


class GroupSampler:
    """The inverted table: draws one of a word's groups, each with the same chance."""

    def __init__(self, words: Sequence[str], groups: Mapping[str, Sequence[str]]) -> None:
        inverted: dict[str, list[int]] = {word: [] for word in words}
        for number, members in enumerate(groups.values()):
            for word in members:
                inverted[word].append(number)
        self.counts = np.array([len(numbers) for numbers in inverted.values()])
        self.starts = np.cumsum(self.counts) - self.counts
        self.groups = np.concatenate(list(inverted.values()))

    def draw(self, words: np.ndarray, chance: np.random.Generator) -> np.ndarray:
        return self.groups[self.starts[words] + chance.integers(self.counts[words])]
