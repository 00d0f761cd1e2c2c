"""Answering a dataset's questions with finished checkpoints."""

from typing import NamedTuple

import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from datamodules.batches import Batch
from datamodules.readers.vizwiz import UNANSWERABLE
from lightning_modules.networks.ensemble import Ensemble


class Prediction(NamedTuple):
    row: int
    answer: str
    probability: float
    answerable: float


class Evaluation(LightningModule):
    """Predicts with the same code whichever method trained the checkpoints."""

    declining: Tensor

    def __init__(self, model: Ensemble) -> None:
        super().__init__()
        self.model = model
        declining = [answer in UNANSWERABLE for answer in model.answers]
        self.register_buffer("declining", torch.tensor(declining))

    def predict_step(self, batch: Batch | None) -> list[Prediction]:
        if batch is None:
            return []
        probabilities = self.model(batch)
        probability, best = probabilities.max(1)
        answerable = (1 - (probabilities * self.declining).sum(1)).clamp(0, 1)
        answers = [self.model.answers[column] for column in best.tolist()]
        columns = batch.rows.tolist(), answers, probability.tolist(), answerable.tolist()
        return list(map(Prediction, *columns))
