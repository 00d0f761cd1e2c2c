"""Per-question scores as the percentages that are reported."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from statistics import fmean


def percent(scores: Iterable[float]) -> float | None:
    """The mean from 0 to 100, or None when there is nothing to average."""
    listed = list(scores)
    return round(100 * fmean(listed), 2) if listed else None


def percent_by(groups: Iterable[str], scores: Iterable[float]) -> dict[str, float | None]:
    grouped = defaultdict(list)
    for group, score in zip(groups, scores, strict=True):
        grouped[group].append(score)
    return {group: percent(grouped[group]) for group in sorted(grouped)}


def answerability(
    answerable: Sequence[int], confidence: Sequence[float]
) -> dict[str, float | None]:
    """VizWiz's average precision and F1, whose positive class is the unanswerable question.

    >>> answerability([0, 1, 0, 1], [0.1, 0.2, 0.6, 0.9])
    {'average_precision': 83.33, 'f1': 50.0}
    """
    ranked = sorted(zip(confidence, answerable, strict=True))
    positives = sum(not truth for truth in answerable)
    if not positives:
        return {"average_precision": None, "f1": None}
    seen, found, area = 0, 0, 0.0
    for _, tied in groupby(ranked, key=lambda pair: pair[0]):
        hits = [not truth for _, truth in tied]
        seen, found = seen + len(hits), found + sum(hits)
        area += sum(hits) / positives * found / seen
    flagged = [not truth for value, truth in ranked if 1 - value > 0.5]
    f1 = 2 * sum(flagged) / (len(flagged) + positives)
    return {"average_precision": percent([area]), "f1": percent([f1])}
