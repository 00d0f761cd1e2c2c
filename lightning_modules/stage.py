"""What every training method shares: its network, optimiser, logging and checkpoint."""

import math
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from datamodules.base import FeatureDataModule
from datamodules.description import describe
from datamodules.errors import InputError
from datamodules.vocabulary import FROZEN_HEAD, Schema
from lightning_modules.checkpoint import SECTION, Checkpoint, section_for
from lightning_modules.initialisation import require_same_sizes, start_afresh
from lightning_modules.networks.architecture import Architecture
from lightning_modules.networks.handover import take_all
from lightning_modules.networks.variants import build_network
from lightning_modules.open_vocabulary import fitting, open_schema, with_question_encoder
from lightning_modules.schedule import Schedule

Terms = dict[str, tuple[float, Tensor]]
"""Each logged quantity's weight in the objective, and its unweighted value."""

SCORE = "val/score"


class Stage(LightningModule, ABC):
    """One stage of training. A method gives its loss terms; its settings give the schedule.

    Args:
        network: The network's sizes. The default is those of `start_from`, if that is given.
        schedule: The optimiser, learning rate and length.
        start_from: A checkpoint whose weights start this stage, in place of the earlier stages.
    """

    keeps_best: ClassVar[bool] = True
    """Whether the stage's result is its best validated checkpoint, or else its last."""

    reads_questions: ClassVar[bool] = True
    """Whether the stage's texts are real questions, which a frozen encoder may read."""

    supplied_arguments = ("network",)

    def __init__(
        self,
        network: Architecture | None = None,
        schedule: Schedule = Schedule(),
        start_from: Path | None = None,
    ) -> None:
        super().__init__()
        self.architecture, self.schedule = network, schedule
        self.start_from = Path(start_from).expanduser().resolve() if start_from else None
        self.config: dict[str, Any] = {}
        self._sums: dict[str, Tensor] = {}
        self._summed_steps = 0
        self.best_score, self.is_at_its_best = -math.inf, False

    @abstractmethod
    def data_from(self, data: FeatureDataModule) -> FeatureDataModule:
        """The part of the configured data that this method trains on."""

    def has_data_in(self, data: FeatureDataModule) -> bool:
        """An earlier stage that has none is skipped."""
        return True

    def parts_of(self, data: FeatureDataModule) -> list[FeatureDataModule]:
        """Everything that training reads, given what `data_from` gave."""
        return [data]

    @abstractmethod
    def terms(self, batch: Any) -> Terms:
        """The method's loss terms at one step."""

    def all_terms(self, batch: Any) -> Terms:
        return self.terms(batch)

    @abstractmethod
    def facts(self) -> dict[str, Any]:
        """What the checkpoint must record beside the network."""

    @property
    def data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    @property
    def progress(self) -> float:
        return self.global_step / self.steps

    def setup(self, stage: str) -> None:
        self.attach(self.data)
        self.seed = torch.initial_seed()
        self.steps = self.planned_steps(self.data, self.trainer)

    def attach(self, data: FeatureDataModule) -> None:
        """Build the network if that is not done, and have the data speak in its ids."""
        if self.data_from(data) is not data:
            raise InputError(f"Give the Trainer `model.data_from(data)` for {type(self).__name__}.")
        if not hasattr(self, "network"):
            self.build(data, Checkpoint(self.start_from) if self.start_from else None)
        data.schema = self.network.schema

    def planned_steps(self, data: FeatureDataModule, limits: Any) -> int:
        """The schedule's length, unless the trainer's `max_steps` or `max_epochs` gives one."""
        batches, limit = data.batches_per_epoch, limits.limit_train_batches
        if limit is not None:
            batches = min(batches, limit if isinstance(limit, int) else int(batches * limit))
        if batches < 1:
            raise InputError(f"trainer.limit_train_batches={limit} leaves no batch. Raise it.")
        per_epoch = math.ceil(batches / limits.accumulate_grad_batches)
        given = [n for n in (limits.max_steps, (limits.max_epochs or 0) * per_epoch) if n > 0]
        return min(given, default=self.schedule.steps(per_epoch))

    def build(self, data: FeatureDataModule, start: Checkpoint | None) -> None:
        """Make the network for this data, from an earlier stage's where there is one."""
        schema = self.schema_for(data, start)
        if start:
            start.schema.features.require(schema.features, data.training_store.path, start.path)
        architecture = self.architecture or (start.architecture if start else Architecture())
        architecture = fitting(architecture, schema, data)
        if architecture.classifier == "text_tied":
            schema = open_schema(schema, start)
            if architecture.encode_questions and self.reads_questions:
                schema = with_question_encoder(schema, data)
        vectors = data.vectors_for(schema.words)
        self.network = build_network(architecture, schema, vectors.shape[1])
        if start:
            require_same_sizes(self.network, start)
        start_afresh(self.network, data, vectors, start)
        if start:
            self.take_over(start)

    def schema_for(self, data: FeatureDataModule, start: Checkpoint | None) -> Schema:
        return data.make_schema(start.schema.words if start else [])

    def take_over(self, start: Checkpoint) -> None:
        if FROZEN_HEAD in start.schema.answers:
            raise InputError(f"{start.path} has two classifiers. Start from a model with one.")
        take_all(self.network, start.network)

    def configure_optimizers(self) -> Any:
        trainable = [parameter for parameter in self.parameters() if parameter.requires_grad]
        # A fused optimiser unscales gradients itself, so Lightning will not clip for one.
        fused = self.trainer.precision != "16-mixed" and not self.trainer.gradient_clip_val
        optimiser = self.schedule.build(trainable, fused)
        rates = torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: self.schedule.factor(step, self.steps)
        )
        return [optimiser], [{"scheduler": rates, "interval": "step"}]

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.schedule.clip:
            torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], self.schedule.clip)

    def training_step(self, batch: Any, index: int) -> Tensor:
        # Dropout then depends on the step alone, so a resumed run repeats it.
        position = [self.global_step, index % self.trainer.accumulate_grad_batches]
        entropy = np.random.SeedSequence([self.seed, self.global_rank, *position])
        _seed_device(self.device, int(entropy.generate_state(1)[0]))

        terms = self.all_terms(batch)
        # A term of weight 0 stays in the graph: DDP refuses parameters that the loss never reaches.
        loss = torch.stack([weight * value for weight, value in terms.values()]).sum()
        for name, value in ({n: v for n, (_, v) in terms.items()} | {"total": loss}).items():
            self._sums[name] = self._sums.get(name, 0) + value.detach()
        self._summed_steps += 1
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if every and self.global_step % every == 0:
            self._log_terms()
        if self.global_step >= self.steps:
            self.trainer.should_stop = True  # Also makes Lightning validate the last weights.

    def on_validation_start(self) -> None:
        self._log_terms()

    def _log_terms(self) -> None:
        """Log means since the last call: reading values back only here spares a GPU the wait."""
        if not self._sums:
            return
        sums = self.trainer.strategy.reduce(torch.stack(list(self._sums.values())))
        means = dict(zip(self._sums, (sums / self._summed_steps).tolist(), strict=True))
        self._sums, self._summed_steps = {}, 0
        if broken := [name for name, mean in means.items() if not math.isfinite(mean)]:
            raise InputError(
                f"The term `{broken[0]}` stopped being finite by step {self.global_step}. The "
                "saved checkpoints are from before that. Lower the learning rate or its weight."
            )
        self.trainer.progress_bar_metrics["loss"] = means["total"]
        rate = {"learning_rate": self.trainer.optimizers[0].param_groups[0]["lr"]}
        for logger in self.loggers:
            logged = {f"train/{name}": value for name, value in (means | rate).items()}
            logger.log_metrics(logged, max(self.global_step - 1, 0))

    def log_score(self, score: Tensor) -> None:
        if not self.trainer.sanity_checking:
            self.is_at_its_best = float(score) > self.best_score
            self.best_score = max(self.best_score, float(score))
            # The score is already that of all ranks.
            self.log(SCORE, score, prog_bar=True, sync_dist=True, reduce_fx="max")
            self.log("val/best_score", self.best_score, sync_dist=True, reduce_fx="max")

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        for name, weights in self.named_parameters():
            if not weights.isfinite().all():
                raise InputError(
                    f"The weights `{name}` stopped being finite by step {self.global_step}. The "
                    "saved checkpoints are from before that. Lower the learning rate."
                )
        config = self.config or {"data": describe(self.data)}
        checkpoint[SECTION] = section_for(
            self.network, config=config, best_score=self.best_score, **self.facts()
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if Schema.from_dict(checkpoint[SECTION]["schema"]) != self.network.schema:
            raise InputError(
                "The checkpoint has other words, answers or features than this data, so its run "
                "cannot be resumed. To train on from its weights, give it as --model.start_from."
            )
        self.best_score = checkpoint[SECTION]["best_score"]


def _seed_device(device: torch.device, seed: int) -> None:
    if device.type == "cpu":
        torch.default_generator.manual_seed(seed)
    else:
        torch.get_device_module(device).manual_seed(seed)
