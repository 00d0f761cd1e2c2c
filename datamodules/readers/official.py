"""A published dataset, whose files are found by name wherever the user has put them."""

import shlex
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from datamodules.files import File, by_name
from datamodules.readers.dataset import ImageSource


class Downloaded(ImageSource):
    download_name: ClassVar[str]

    def how_to_download(self, urls: Sequence[str]) -> str:
        command = shlex.join(["download", self.download_name, "--output", str(self.root)])
        return "\n    ".join([f"Run `cli.py {command}`, or save these in that folder:", *urls])

    def how_to_download_images(self, urls: Sequence[str]) -> str:
        return f"If they are elsewhere, set the dataset's `images`. {self.how_to_download(urls)}"

    def folders(self) -> list[Path]:
        return [folder for folder in (self.root, self.images) if folder]

    @cached_property
    def files(self) -> dict[str, File]:
        """Everything under the folders, at any depth and inside archives."""
        return by_name(*self.folders())

    def find_images(self, names: Sequence[str]) -> dict[str, File]:
        return {name: self.files[name] for name in names if name in self.files}
