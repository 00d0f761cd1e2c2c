"""Questions, together with labelled regions to pretrain on and to replay."""

from pathlib import Path
from typing import Any

from datamodules.cloze import ClozeDataModule
from datamodules.questions import QuestionDataModule
from datamodules.readers.dataset import Dataset
from datamodules.readers.visual_genome import VisualGenome


class QuestionsWithRegions(QuestionDataModule):
    """One dataset of questions. The images of its evaluation splits stay out of the regions.

    Args:
        dataset: A folder in any known layout, or a dataset with its settings.
        visual_genome: Labelled regions. The default is those in the dataset's own folder, if any.
        box_questions: Also ask how many of a labelled object there are, and whether there is one.
    """

    def __init__(
        self,
        dataset: Path | Dataset,
        visual_genome: Path | VisualGenome | None = None,
        box_questions: bool = True,
        **settings: Any,
    ) -> None:
        super().__init__(dataset, **settings)
        self.visual_genome = VisualGenome.at(visual_genome) if visual_genome else None
        self.box_questions = box_questions
        self.find_regions = lambda: self.cloze_from(self.dataset)

    def cloze_from(self, dataset: Dataset) -> ClozeDataModule | None:
        if not (genome := self.visual_genome or VisualGenome.beside(dataset)):
            return None
        return ClozeDataModule(
            visual_genome=genome,
            vqa=dataset,
            box_questions=self.box_questions,
            **self.shared_settings(),
        )
