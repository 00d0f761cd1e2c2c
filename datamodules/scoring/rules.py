"""How each kind of dataset compares a prediction with its annotators' answers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

from datamodules.scoring.normalise import VIZWIZ_REPAIRS, normalise, trim

Spelling = Callable[[str], str]
RuleName = Literal["vqa", "vizwiz", "plain"]
_TELLING = re.compile(r"(?<!\w)[-+<>]=?\.?\d|\w[-+]+\s*$|\d,\d\d?(?!\d)")


@cache
def consensus(votes: int, annotators: int) -> float:
    """min(votes / 3, 1), averaged over leaving out each annotator; under four, any vote is 1.

    >>> [round(consensus(votes, 10), 2) for votes in range(5)], consensus(1, 3)
    ([0.0, 0.3, 0.6, 0.9, 1.0], 1.0)
    """
    if annotators < 4 or votes == 0:
        return float(votes > 0)
    without_a_voter, without_another = min((votes - 1) / 3, 1), min(votes / 3, 1)
    return (votes * without_a_voter + (annotators - votes) * without_another) / annotators


@dataclass(frozen=True)
class Rule:
    """A scoring rule: how each side is respelled before the two are compared.

    `unanimous` replaces both spellings when all annotators agree. `identity` says which
    answers are one class for training.
    """

    name: RuleName
    prediction: Spelling
    reference: Spelling
    identity: Spelling
    unanimous: Spelling | None = None

    def _compared(self, answers: Sequence[str]) -> tuple[Spelling, list[str]]:
        if self.unanimous and len(agreed := set(map(self.unanimous, set(answers)))) == 1:
            return self.unanimous, list(agreed) * len(answers)
        return self.prediction, list(map(self.reference, answers))

    def score(self, prediction: str, answers: Sequence[str]) -> float:
        """The score of one prediction, from 0 to 1."""
        spell, references = self._compared(answers)
        return consensus(references.count(spell(prediction)), len(references))

    def ceiling(self, candidates: Sequence[str], answers: Iterable[Sequence[str]]) -> list[float]:
        """For each question, the most that any of the candidates would score."""
        reachable = cache(lambda spell: set(map(spell, candidates)))
        best = []
        for spell, references in map(self._compared, answers):
            votes = map(references.count, reachable(spell).intersection(references))
            best.append(consensus(max(votes, default=0), len(references)))
        return best

    def best_constant(self, answers: Sequence[Sequence[str]]) -> tuple[str, float]:
        """The one answer that scores most when given to every question, and its mean score."""
        totals: dict[Spelling, dict[str, float]] = {}
        for spell, references in map(self._compared, answers):
            total = totals.setdefault(spell, {})
            for reference, votes in Counter(references).items():
                total[reference] = total.get(reference, 0) + consensus(votes, len(references))
        typed = Counter(answer for group in answers for answer in group)
        worth = {
            answer: sum(total.get(spell(answer), 0) for spell, total in totals.items())
            for answer, _ in typed.most_common()
        }
        best = max(worth, key=worth.__getitem__)
        return best, worth[best] / len(answers)


class _Spellings(dict[str, str]):
    """A lookup here takes half the time of one in functools' caches."""

    def __init__(self, spell: Spelling) -> None:
        self.spell = spell

    def __missing__(self, answer: str) -> str:
        if len(self) > 1 << 19:
            self.clear()
        return self.setdefault(answer, self.spell(answer))


def _remembered(spell: Spelling) -> Spelling:
    return _Spellings(spell).__getitem__


@_remembered
def plain_spelling(answer: str) -> str:
    """`normalise`, and blind to how a keyboard encodes accents and apostrophes."""
    composed = unicodedata.normalize("NFC", answer)
    return normalise(composed.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


@_remembered
def class_spelling(answer: str) -> str:
    """`plain_spelling`, unless that would lose a sign, a decimal comma or the whole answer.

    >>> [class_spelling(answer) for answer in ("The T-shirt", "B+", "-5", "1,5", "1,000", "A")]
    ['t shirt', 'b+', '-5', '1,5', '1000', 'a']
    """
    plain = plain_spelling(answer)
    return plain if plain and not _TELLING.search(answer) else trim(answer).lower()


_vqa, _trim = _remembered(normalise), _remembered(trim)
_vizwiz = _remembered(lambda answer: normalise(answer, VIZWIZ_REPAIRS))

VQA = Rule("vqa", prediction=_vqa, reference=_vqa, identity=_trim, unanimous=_trim)
VIZWIZ = Rule("vizwiz", prediction=_vizwiz, reference=str, identity=_trim)
PLAIN = Rule("plain", plain_spelling, plain_spelling, class_spelling)
RULES = {rule.name: rule for rule in (VQA, VIZWIZ, PLAIN)}
