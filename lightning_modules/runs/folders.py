"""Run folders and the files in them. No run overwrites another."""

import csv
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import Timeout

from datamodules.cache import lock_for, write_text

BEST, LAST, CONFIG = "best.ckpt", "last.ckpt", "config.yaml"
SCORES, PREDICTIONS = "scores.json", "predictions.jsonl"
METRICS, FINISHED, UNFINISHED = "metrics", "finished", "unfinished"


def is_finished(run: Path) -> bool:
    """A run has a best.ckpt from its first validation on, so that alone does not tell."""
    return (run / FINISHED).exists()


def logged_values(run: Path, metric: str) -> list[float]:
    """In the order logged, across the run's resumptions."""
    values = []
    for part in numbered(run / METRICS, "version"):
        for file in part.glob("metrics.csv"):
            rows = csv.DictReader(file.read_text("utf-8").splitlines())
            values += [float(row[metric]) for row in rows if row.get(metric)]
    return values


def numbered(parent: Path, name: str) -> list[Path]:
    """The folders that `new_folder` made under this name, oldest first."""
    found = {
        int(number): path
        for path in parent.glob("*")
        if (number := path.name.removeprefix(f"{name}_")).isdecimal() and number != path.name
    }
    return [found[number] for number in sorted(found)]


@contextmanager
def claimed_folder(parent: Path, name: str, identity: str) -> Iterator[Path]:
    """The folder of an unfinished run of this identity that no process has, or else a new one."""
    for folder in reversed(numbered(parent, name)):
        if (folder / UNFINISHED).exists() and (folder / UNFINISHED).read_text() == identity:
            with suppress(Timeout):
                held = lock_for(folder / UNFINISHED).acquire(timeout=0)
                break
    else:
        held = lock_for((folder := new_folder(parent, name)) / UNFINISHED).acquire()
        write_text(folder / UNFINISHED, identity)
    with held:
        yield folder


def new_folder(parent: Path, name: str) -> Path:
    """Make parent/name_N with a number that no process has taken."""
    parent.mkdir(parents=True, exist_ok=True)
    taken = numbered(parent, name)
    number = int(taken[-1].name.rpartition("_")[2]) + 1 if taken else 0
    while True:
        try:
            (folder := parent / f"{name}_{number}").mkdir()
        except FileExistsError:
            number += 1
        else:
            return folder
