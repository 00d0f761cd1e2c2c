"""A confidence interval for the difference between two methods on the same questions."""

from collections.abc import Sequence

import numpy as np

RESAMPLES = 2000


def paired_interval(differences: np.ndarray, images: Sequence[str]) -> tuple[float, float]:
    """The 95% interval of the mean of per-question differences.

    Images are resampled whole, since questions about one image are not independent.

    >>> paired_interval(np.array([1.0, 1.0, 1.0]), ["a", "a", "b"])
    (1.0, 1.0)
    """
    _, image = np.unique(images, return_inverse=True)
    sums, counts = np.bincount(image, differences), np.bincount(image)
    chance = np.random.default_rng(0)
    draws = (chance.integers(len(sums), size=len(sums)) for _ in range(RESAMPLES))
    low, high = np.percentile([sums[d].sum() / counts[d].sum() for d in draws], [2.5, 97.5])
    return float(low), float(high)
