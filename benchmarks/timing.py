"""Running a command as users do, and reading its time and memory from outside."""

import json
import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import psutil
import torch
from pytorch_lightning import Callback

import cli

WARM_UP_STEPS = 3

Result = TypeVar("Result")


class Measured(NamedTuple):
    seconds: float
    peak_gb: float  # Private memory, with that of any workers; mapped files do not count.
    output: str
    step_ends: list[float]  # Seconds from the command's start

    @property
    def steps_per_second(self) -> float:
        """The mean, so that every pause for the disk or for logging counts."""
        return 1 / float(np.diff(self.step_ends[WARM_UP_STEPS:]).mean())


class StepClock(Callback):
    def __init__(self, path: str) -> None:
        self.path, self.times = Path(path), list[float]()

    def on_train_batch_end(self, trainer: Any, *_: Any) -> None:
        if torch.cuda.is_available() and trainer.global_step in (
            WARM_UP_STEPS + 1,
            trainer.max_steps,
        ):
            torch.cuda.synchronize()
        self.times.append(time.time())

    def on_train_end(self, *_: Any) -> None:
        self.path.write_text(json.dumps(self.times))


def measure(*arguments: object) -> Measured:
    """One `cli.py` command in a new process."""
    repository = Path(cli.__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        clock, output, errors = (Path(folder, name) for name in ("clock", "output", "errors"))
        command = [sys.executable, str(repository / "cli.py"), *map(str, arguments)]
        if arguments[0] == "fit":
            callback = {"class_path": f"{__name__}.StepClock", "init_args": {"path": str(clock)}}
            command.append(f"--trainer.callbacks={json.dumps([callback])}")
        with output.open("w") as stdout, errors.open("w") as stderr:
            started, peak = time.time(), 0
            process = psutil.Popen(command, stdout=stdout, stderr=stderr)
            while process.poll() is None:
                peak = max(peak, _private_bytes(process))
                time.sleep(min((time.time() - started) / 50, 0.2))
        seconds = time.time() - started
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{errors.read_text()[-3000:]}")
        ends = json.loads(clock.read_text()) if clock.exists() else []
        return Measured(seconds, peak / 1e9, output.read_text(), [end - started for end in ends])


def _private_bytes(process: psutil.Process) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        for one in (process, *process.children(recursive=True)):
            memory = one.memory_info()
            total += memory.rss - getattr(memory, "shared", 0)
    return total


def in_new_process(function: Callable[..., Result], *arguments: object) -> Result:
    """So that neither side inherits the other's memory or settings."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
