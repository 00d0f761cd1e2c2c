"""Finding a dataset's images in a store that may call them otherwise."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from datamodules.features.images import SUFFIXES


class StoredNames:
    """A name may have more or fewer leading folders than the stored one.

    Args:
        names: The store's, by row.
        are_published: They are another project's ids, and so lack folders and suffixes.
    """

    def __init__(self, names: Sequence[str], are_published: bool) -> None:
        self.names, self.are_published = names, are_published
        self._matched: dict[str, int] = {}

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    @cached_property
    def _by_image(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.names:
            names[self._key(name)].append(name)
        return names

    def _key(self, name: str) -> str:
        return published_id(name) if self.are_published else name.rpartition("/")[2]

    def fitting(self, name: str) -> list[str]:
        return [
            stored
            for stored in self._by_image.get(self._key(name), ())
            if self.are_published or name.endswith(f"/{stored}") or stored.endswith(f"/{name}")
        ]

    def row_of(self, name: str) -> int:
        """-1 unless exactly one stored name fits."""
        if name in self._rows:
            return self._rows[name]
        if name not in self._matched:
            fitting = self.fitting(name)
            self._matched[name] = self._rows[fitting[0]] if len(fitting) == 1 else -1
        return self._matched[name]

    def absent(self, names: Sequence[str]) -> list[str]:
        """The names that fit no stored image, or several, or one that another name fits too."""
        rows = list(map(self.row_of, names))
        takers = Counter(rows)
        return [
            name
            for name, row in zip(names, rows, strict=True)
            if row < 0 or (takers[row] > 1 and name not in self._rows)
        ]


def published_id(name: str) -> str:
    """What published features call an image: its number if it has one, or else its bare name.

    >>> [published_id(n) for n in ("val/COCO_val2014_000000000042.jpg", "42", "VizWiz_val_01.jpg")]
    ['42', '42', 'VizWiz_val_1']
    """
    stem = name.rpartition("/")[2]
    if stem.lower().endswith(SUFFIXES):
        stem = stem.rpartition(".")[0]
    return re.sub(r"^(?:COCO_[a-z]+\d{4}_|(VizWiz_[a-z]+_))?0*(\d+)$", r"\1\2", stem)
