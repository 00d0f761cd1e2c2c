"""One progress bar for a whole stage, in steps: epochs of a small dataset pass too quickly."""

from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ProgressBar
from tqdm import tqdm


class StepBar(ProgressBar):
    def __init__(self, title: str) -> None:
        super().__init__()
        self.title, self.enabled = title, True

    def disable(self) -> None:
        self.enabled = False

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar = tqdm(
            desc=self.title,
            total=trainer.max_steps,
            initial=trainer.global_step,
            unit="step",
            mininterval=1,
            disable=not self.enabled,
        )

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.bar.set_postfix(trainer.progress_bar_metrics, refresh=False)
        self.bar.update(trainer.global_step - self.bar.n)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.on_train_batch_end(trainer)
        self.bar.close()

    def on_predict_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        batches = trainer.num_predict_batches[0]
        self.bar = tqdm(desc=self.title, total=batches, delay=5, disable=not self.enabled)

    def on_predict_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.update()

    def on_predict_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()
