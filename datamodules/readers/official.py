"""A published dataset, whose files are found by name wherever the user has put them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from datamodules.files import File, by_name
from datamodules.readers.dataset import ImageSource


class Downloaded(ImageSource):
    def folders(self) -> list[Path]:
        return [folder for folder in (self.root, self.images) if folder]

    @cached_property
    def files(self) -> dict[str, File]:
        """Everything under the folders, at any depth and inside archives."""
        return by_name(*self.folders())

    def find_images(self, names: Sequence[str]) -> dict[str, File]:
        return {name: self.files[name] for name in names if name in self.files}
