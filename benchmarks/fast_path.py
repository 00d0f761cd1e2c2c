"""Whether speed costs accuracy: python -m benchmarks.fast_path --help"""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

import cli
from benchmarks.jobs import Job, config, run_all
from lightning_modules.study.tables import as_markdown

PATHS = {
    "float32, freely shuffled": ("--trainer.precision=32-true", "--data.questions_per_image=1"),
    "the defaults": (),
}


def fast_path(
    data: Path,
    work: Path = Path("runs/fast_path"),
    seeds: Sequence[int] = (0, 1, 2),
    batch_size: int = 512,
    processes: int | None = None,
) -> None:
    """Print test scores of the papers' network, trained on each dataset alone in both ways.

    Args:
        data: The folder with coco/ and daquar/.
        work: Keeps the runs. The same command continues where it stopped.
        seeds: A run for each.
        batch_size: That of the speed benchmark, at which an image's questions go in fours.
        processes: Runs at a time. The default is one a core.
    """

    def job(path: str, dataset: str, seed: int) -> Job:
        folders = (f"--data.{role}={data.resolve() / dataset}" for role in ("source", "target"))
        settings = f"--data.batch_size={batch_size}", f"--seed_everything={seed}", *PATHS[path]
        configs = config("da_small"), config("methods/target_only")
        return Job((*configs, *folders, *settings), work.resolve())

    datasets = "coco", "daquar"
    results = run_all((job(p, d, s) for p in PATHS for d in datasets for s in seeds), processes)

    def cell(path: str, dataset: str) -> str:
        scores = [results[job(path, dataset, seed)]["overall"] for seed in seeds]
        return f"{fmean(scores):.2f}" + (f" ± {stdev(scores):.2f}" if len(scores) > 1 else "")

    print(as_markdown([{"path": p} | {d: cell(p, d) for d in datasets} for p in PATHS]))


if __name__ == "__main__":
    cli.call_with(fast_path)
