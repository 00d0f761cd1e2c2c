"""How well probabilities foretell scores."""

from collections.abc import Sequence

import numpy as np

BINS = 15


def calibration_error(probabilities: Sequence[float], scores: Sequence[float]) -> float:
    """The expected calibration error over equally wide bins, in percent.

    >>> calibration_error([0.9, 0.9, 0.2, 0.2], [1, 0, 0.2, 0.2])
    20.0
    """
    bins = np.minimum(np.multiply(probabilities, BINS).astype(int), BINS - 1)
    gaps = np.bincount(bins, np.subtract(probabilities, scores))
    return round(100 * float(np.abs(gaps).sum()) / len(bins), 2)


def accuracy_by_coverage(
    probabilities: Sequence[float], scores: Sequence[float]
) -> list[dict[str, float | None]]:
    """For each threshold, the percentage of questions that are answered, and their score.

    >>> accuracy_by_coverage([0.95, 0.3], [1, 0])[5]
    {'abstain_below': 0.5, 'coverage': 50.0, 'accuracy': 100.0}
    """
    claimed, earned, rows = np.array(probabilities), np.array(scores), []
    for threshold in np.arange(10) / 10:
        answered = claimed >= threshold
        accuracy = round(100 * float(earned[answered].mean()), 2) if answered.any() else None
        coverage = round(100 * float(answered.mean()), 2)
        rows.append({"abstain_below": float(threshold), "coverage": coverage, "accuracy": accuracy})
    return rows
