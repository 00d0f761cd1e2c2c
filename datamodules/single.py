"""The DataModule of each layout: `QuestionDataModule` with its dataset's settings spelled out."""

from pathlib import Path
from typing import Any, ClassVar

from datamodules.questions import QuestionDataModule
from datamodules.readers.dataset import Dataset
from datamodules.readers.folder import Folder
from datamodules.readers.vizwiz import VizWiz
from datamodules.readers.vqa import VQAv2


class _OneLayout(QuestionDataModule):
    """One dataset on disk.

    Args:
        root: The folder with the annotations. It is only read.
        images: The folder with the images, if that is not `root`.
        features: A store from `extract` or `import-features`, to use in place of the images.
        grid_features: A second store, whose grid replaces that of `features`.
    """

    layout: ClassVar[type[Dataset]]
    supplied_arguments = ("dataset",)

    def __init__(
        self,
        root: Path,
        images: Path | None = None,
        features: Path | None = None,
        grid_features: Path | None = None,
        **settings: Any,
    ) -> None:
        dataset = self.layout(root, images, features, grid_features)
        super().__init__(dataset, **settings)
        self.root, self.images, self.features = dataset.root, dataset.images, dataset.features
        self.grid_features = dataset.grid_features


class VQAv2DataModule(_OneLayout):
    """VQA v2 as downloaded."""

    layout = VQAv2


class VizWizDataModule(_OneLayout):
    """VizWiz as downloaded: the 2018, 2020 or 2023 release."""

    layout = VizWiz


class FolderDataModule(_OneLayout):
    """Your own tables and images."""

    layout = Folder
