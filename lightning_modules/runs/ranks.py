"""Agreeing between the processes of a DDP run, before and between its stages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from filelock import Timeout
from pytorch_lightning import Trainer
from torch import distributed

from datamodules.cache import lock_for, log
from datamodules.errors import InputError

T = TypeVar("T")


class Ranks:
    """Starts the other processes and joins them. Later Trainers reuse the group.

    Call it after the slow preparation: a process that waits inside a group times out.
    """

    def __init__(self, trainer: Trainer) -> None:
        self.strategy = trainer.strategy
        if launcher := self.strategy.launcher:
            if not type(launcher).__name__.startswith("_SubprocessScript"):
                raise InputError("Spawned and forked strategies are not supported. Use `ddp`.")
            launcher.launch(lambda: None, trainer=trainer)
        self.strategy.setup_environment()
        self.is_first = trainer.is_global_zero

    def from_first(self, compute: Callable[[], T]) -> T:
        """Run `compute` on the first rank only; all ranks get its result."""
        return self.strategy.broadcast(compute() if self.is_first else None)  # type: ignore[return-value]

    def gather(self, items: list[T]) -> list[T]:
        if not distributed.is_initialized():
            return items
        parts: list[Any] = [None] * distributed.get_world_size()
        distributed.all_gather_object(parts, items)
        return [item for part in parts for item in part]

    @contextmanager
    def locking(self, path: Path) -> Iterator[None]:
        """Hold a lock as one job. The ranks talk while they wait, so none times out."""
        lock = lock_for(path)

        def acquired(seconds: float) -> bool:
            try:
                lock.acquire(timeout=seconds)
            except Timeout:
                return False
            return True

        if not self.from_first(lambda: acquired(1)):
            log.info("Waiting for another run that is making %s", path)
            while not self.from_first(lambda: acquired(30)):
                pass
        try:
            yield
        finally:
            lock.release()
