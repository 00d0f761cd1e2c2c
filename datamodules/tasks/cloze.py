"""Pretraining's examples in the form of questions, for a network to read as it does real ones."""

from collections.abc import Sequence

import numpy as np
import torch

from datamodules.batches import Batch, Placement, Targets, Text
from datamodules.features.store import FeatureStore
from datamodules.table import Strings
from datamodules.tasks.blanks import BLANK
from datamodules.tasks.corpus import Corpus
from datamodules.text import tokenise
from datamodules.vocabulary import Schema

ASKING_WORD = "what"
MAX_COUNT = 10
MAX_WORDS = 2000
FACTS = [*map(str, range(MAX_COUNT + 1)), "no", "yes"]  # A count's position is its value.
WHOLE_IMAGE = np.array([0, 0, 1, 1], np.float32)

# The shares of a batch that ask "how many" and "is there", and of the first that are about none.
COUNTING, EXISTENCE, ABSENT = 0.23, 0.19, 0.07


def fact_questions(name: str) -> list[list[str]]:
    """One question whether there is such an object, and three of how many there are.

    >>> [" ".join(words) for words in fact_questions("wine glass")[:3]]
    ['is there a wine glass', 'how many wine glasses', 'how many wine glasses are there']
    """
    from textblob.en.inflect import pluralize  # Slow to import

    *first, last = tokenise(name) or ["thing"]
    is_plural = last.endswith("s") and not last.endswith(("ss", "us"))
    counting = ["how", "many", *first, last if is_plural else pluralize(last)]
    endings = "", "are there", "are in the picture"
    return [["is", "there", "a", *first, last], *(counting + ending.split() for ending in endings)]


class ClozeSource:
    """What the examples are drawn from: blanks, and how often each image has each labelled object.

    Args:
        words: The visual words that may be answers.
        facts: Also ask how many of an object there are, and whether there is one.
    """

    def __init__(self, corpus: Corpus, words: Sequence[str], facts: bool) -> None:
        self.corpus, blanks = corpus, corpus.blanks
        number = {word: place for place, word in enumerate(words)}
        self.column = np.array([number.get(word, -1) for word in corpus.words.all])
        self.kept = np.flatnonzero(self.column[blanks.answer] >= 0)
        self.bounds = np.searchsorted(self.kept, blanks.bounds)

        is_label = (blanks.length == 1) & (blanks.answer < len(corpus.words.objects)) & facts
        labels = self.kept[is_label[self.kept]]
        images = (np.searchsorted(blanks.bounds, labels, side="right") - 1) // 2
        # Each (image, object) as one number, so that a search tells whether an image has it.
        pairs = images * len(self.column) + blanks.answer[labels]
        self.pairs, self.counts = np.unique(pairs, return_counts=True)
        self.objects = np.unique(self.pairs % len(self.column))
        named = (corpus.words.all[number] for number in self.objects)
        self.templates = Strings.of([words for name in named for words in fact_questions(name)])
        self.first_fact = len(words)
        self.answers = [*words, *FACTS] if len(self.pairs) else list(words)

    def question_words(self) -> list[str]:
        """Without the rarest, which would each cost a pass through the text tower."""
        counts = np.zeros(len(self.corpus.pool), np.int64)
        for part in np.array_split(self.corpus.blanks.tokens, 64):
            counts += np.bincount(part, minlength=len(counts))
        least = max(np.sort(counts)[-MAX_WORDS:][0], 1)
        common = (self.corpus.pool[number] for number in np.flatnonzero(counts >= least))
        return [ASKING_WORD, *(word for word in common if word != BLANK), *self.templates.pool]

    def answer_counts(self) -> np.ndarray:
        """A word's examples; for a count, yes or no, the objects that it is the answer about."""
        counts = np.bincount(
            self.column[self.corpus.blanks.answer[self.kept]], minlength=self.first_fact
        )
        if not len(self.pairs):
            return counts
        numbers = np.bincount(self.counts.clip(max=MAX_COUNT), minlength=MAX_COUNT + 1)
        numbers[0] = ABSENT * len(self.pairs)
        return np.concatenate([counts, numbers + 1, [len(self.pairs) // 2 + 1] * 2])


class ClozeExamples:
    """A row is one image's objects or its attributes. It gives one of their blanks, with "what"
    in the gap, or is replaced by a question about a labelled object."""

    def __init__(
        self, source: ClozeSource, images: np.ndarray, store: FeatureStore, schema: Schema
    ) -> None:
        self.source, self.store, corpus = source, store, source.corpus
        self.image_rows = store.rows_of(corpus.images)
        self.groups = np.flatnonzero((np.diff(source.bounds) > 0) & images.repeat(2))
        self.store_rows = self.image_rows[self.groups // 2]
        self.pairs = np.flatnonzero(images[source.pairs // len(source.column)])
        known = {word: number for number, word in enumerate(schema.words)}
        known[BLANK] = known.get(ASKING_WORD, 0)
        self.word_ids = np.array([known.get(word, 0) for word in corpus.pool])
        templates = source.templates
        self.templates = templates.lookup((known.get(w, 0) for w in templates.pool), 0)[
            templates.ids
        ]
        self.template_lengths = (templates.ids >= 0).sum(1)
        self.width = schema.question_tokens

    def __len__(self) -> int:
        return len(self.groups)

    def batch(self, rows: np.ndarray, step: tuple[int, ...] = ()) -> Batch:
        chance = np.random.default_rng([*step, *rows])
        is_fact = chance.random(len(rows)) < (COUNTING + EXISTENCE) * bool(len(self.pairs))
        parts = [self._blanks(self.groups[rows[~is_fact]], chance)]
        if is_fact.any():
            parts.append(self._facts(int(is_fact.sum()), chance))
        image, tokens, lengths, boxes, answers = map(np.concatenate, zip(*parts, strict=True))
        images, placement = Placement.of(self.image_rows[image])
        targets = Targets(torch.from_numpy(answers[:, None]), torch.ones(len(rows), 1))
        text, about = Text.of(tokens, lengths), torch.from_numpy(boxes.astype(np.float32))
        return Batch(self.store.gather(images), placement, text, targets, rows, about)

    def _blanks(self, groups: np.ndarray, chance: np.random.Generator) -> tuple[np.ndarray, ...]:
        source, blanks = self.source, self.source.corpus.blanks
        chosen = source.kept[chance.integers(source.bounds[groups], source.bounds[groups + 1])]
        tokens, lengths = blanks.descriptions(chosen, self.word_ids, self.width)
        return (
            groups // 2,
            tokens,
            lengths,
            blanks.box[chosen],
            source.column[blanks.answer[chosen]],
        )

    def _facts(self, size: int, chance: np.random.Generator) -> tuple[np.ndarray, ...]:
        source, words = self.source, len(self.source.column)
        own, others = source.pairs[chance.choice(self.pairs, (2, size))]
        counting = chance.random(size) < COUNTING / (COUNTING + EXISTENCE)
        # Another image's object is most often absent here, and as common as one that is present.
        swapped = chance.random(size) < np.where(counting, ABSENT, 0.55)
        images, objects = own // words, np.where(swapped, others, own) % words
        asked = images * words + objects
        places = np.searchsorted(source.pairs, asked).clip(max=len(source.pairs) - 1)
        counts = np.where(source.pairs[places] == asked, source.counts[places], 0)
        answers = np.where(counting, counts.clip(max=MAX_COUNT), FACTS.index("no") + (counts > 0))
        form = 4 * np.searchsorted(source.objects, objects) + counting * chance.integers(1, 4, size)
        tokens = np.zeros((size, self.width), np.int64)
        tokens[:, : self.templates.shape[1]] = self.templates[form, : self.width]
        boxes = np.tile(WHOLE_IMAGE, (size, 1))
        return images, tokens, self.template_lengths[form], boxes, source.first_fact + answers
