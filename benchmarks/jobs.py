"""Running many `cli.py fit` commands, a process for each core, and keeping what has finished."""

import json
import multiprocessing
import os
import shutil
from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tqdm import tqdm

import cli
from datamodules.cache import digest, write_text
from lightning_modules.runs.folders import LAST, is_finished
from lightning_modules.runs.shipped import CONFIGS


def config(name: str) -> str:
    return f"--config={CONFIGS / name}.yaml"


class Job(NamedTuple):
    """One fit, and the command that scores it: `test` or `validate`."""

    arguments: tuple[str, ...]
    root: Path
    command: str = "test"

    @property
    def folder(self) -> Path:
        """Another for each command line and each edit of its config files."""
        files = [a.removeprefix("--config=") for a in self.arguments if a.startswith("--config=")]
        options = [a for a in self.arguments if not a.startswith("--config=")]
        return self.root / digest(options, [Path(file).read_text("utf-8") for file in files])

    @property
    def checkpoint(self) -> Path:
        return next(file for file in self.folder.glob("*/best.ckpt") if is_finished(file.parent))

    def run(self) -> dict[str, Any]:
        if not any(map(is_finished, self.folder.glob("*"))):
            shutil.rmtree(self.folder, ignore_errors=True)
            place = f"--trainer.default_root_dir={self.folder}"
            cli.run(["fit", *self.arguments, place, "--trainer.enable_progress_bar=false"])
            self.checkpoint.with_name(LAST).unlink()
        return self.scores("best")

    def scores(self, stage: str) -> dict[str, Any]:
        """Those of one of the run's checkpoints, with the new words if the run withheld any."""
        if not (result := self.folder / f"{self.command}_{stage}.json").exists():
            words = self.checkpoint.with_name("new_words.txt")
            added = [f"--answers={words}"] if words.exists() else []
            scores = cli.run(
                [self.command, f"--ckpt_path={self.checkpoint.with_stem(stage)}", *added]
            )
            write_text(result, json.dumps(scores))
        return json.loads(result.read_text("utf-8"))


def run_all(jobs: Iterable[Job], processes: int | None) -> dict[Job, dict[str, Any]]:
    """Small models train faster side by side than on several threads each."""
    distinct: Sequence[Job] = list(dict.fromkeys(jobs))
    cores = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
    processes = processes or (1 if torch.cuda.is_available() else min(cores, 8))
    threads = max(cores // processes, 1)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, torch.set_num_threads, (threads,)) as pool:
        results = tqdm(pool.map(Job.run, distinct), "Runs", len(distinct))
        return dict(zip(distinct, results, strict=True))
