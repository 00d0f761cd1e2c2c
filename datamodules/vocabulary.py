"""The words and answers that a model knows, and the features that it takes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from datamodules.features.spec import FeatureSpec
from datamodules.scoring.rules import Rule
from datamodules.table import Strings

UNKNOWN = "<unknown>"
ANSWER_HEAD, SOURCE_HEAD, FROZEN_HEAD, REGION_HEAD = "answer", "source", "frozen", "region"


@dataclass(frozen=True)
class Schema:
    """What a network's inputs and outputs mean. `answers` has a list for each classifier."""

    words: list[str]
    answers: dict[str, list[str]]
    features: FeatureSpec
    question_tokens: int
    question_encoder: str | None = None
    question_encoder_weights: str | None = None
    question_encoder_size: int = 0

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "Schema":
        return cls(**{**plain, "features": FeatureSpec(**plain["features"])})


def word_list(known: Sequence[str], new: Iterable[str]) -> list[str]:
    """The known words in their order, then the new ones. Id 0 is the unknown word."""
    return list(dict.fromkeys([UNKNOWN, *known, *sorted(new)]))


def commonest_answers(answers: Strings, rule: Rule, limit: int) -> list[str]:
    """The answer classes with the most votes, each in its commonest spelling."""
    votes = np.bincount(answers.ids.ravel() + 1, minlength=len(answers.pool) + 1)[1:]
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    for row in np.flatnonzero(votes):
        classes[rule.identity(answers.pool[row])][answers.pool[row]] = int(votes[row])
    ranked = sorted(classes, key=lambda key: (-classes[key].total(), key))
    return [classes[key].most_common(1)[0][0] for key in ranked[:limit]]


def answer_counts(answers: Strings, rule: Rule) -> Counter[str]:
    """How many questions each class answers; a question's annotators share its one vote."""
    given = answers.ids >= 0
    shares = (given / given.sum(1, keepdims=True).clip(1))[given]
    counts: Counter[str] = Counter()
    for row, share in enumerate(np.bincount(answers.ids[given], shares).tolist()):
        counts[rule.identity(answers.pool[row])] += share
    return counts


def answer_list(first: Sequence[str], more: Iterable[str], rule: Rule) -> list[str]:
    """The first answers in their order, then those others that are not the same class."""
    known = set(map(rule.identity, first))
    others: dict[str, str] = {}
    for answer in more:
        others.setdefault(rule.identity(answer), answer)
    return [*first, *(answer for key, answer in others.items() if key not in known)]
