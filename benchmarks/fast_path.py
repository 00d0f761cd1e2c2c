"""Whether speed costs accuracy: python -m benchmarks.fast_path --help"""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from benchmarks.jobs import Job, config, run_all
from lightning_modules.runs.options import call_with
from lightning_modules.study.tables import as_markdown

BATCH = 512  # That of the speed benchmark
ALONE = config("methods/target_only"), f"--data.batch_size={BATCH}"
PLAIN = "--trainer.precision=32-true", "--data.questions_per_image=1"

# The source, the target and the settings
ROWS: dict[str, tuple[str, str, Sequence[str]]] = {
    "COCO, float32 and freely shuffled": ("coco", "coco", (*ALONE, *PLAIN)),
    "COCO, the defaults": ("coco", "coco", ALONE),
    "DAQUAR, float32 and freely shuffled": ("daquar", "daquar", (*ALONE, *PLAIN)),
    "DAQUAR, the defaults": ("daquar", "daquar", ALONE),
    "COCO to DAQUAR, freely shuffled": ("coco", "daquar", ()),
    "COCO to DAQUAR, the source in groups of 8": (
        "coco",
        "daquar",
        ("--data.source_questions_per_image=8",),
    ),
}


def fast_path(
    data: Path,
    work: Path = Path("runs/fast_path"),
    seeds: Sequence[int] = (0, 1, 2),
    processes: int | None = None,
) -> None:
    """Print the scores of the papers' network, trained with and without what makes it fast.

    Args:
        data: The folder with coco/ and daquar/.
        work: Keeps the runs. The same command continues where it stopped.
        seeds: A run for each.
        processes: Runs at a time. The default is one a core.
    """

    def job(row: str, seed: int, command: str) -> Job:
        source, target, settings = ROWS[row]
        folders = f"--data.source={root / source}", f"--data.target={root / target}"
        arguments = config("da_small"), *settings, *folders, f"--seed_everything={seed}"
        return Job(arguments, work.resolve(), command)

    root, table = data.resolve(), [{"training": row} for row in ROWS]
    for split, command in (("val", "validate"), ("test", "test")):
        results = run_all((job(row, seed, command) for row in ROWS for seed in seeds), processes)
        for line in table:
            scores = [results[job(line["training"], seed, command)]["overall"] for seed in seeds]
            spread = f" ± {stdev(scores):.2f}" if len(scores) > 1 else ""
            line[split] = f"{fmean(scores):.2f}{spread}"
    print(as_markdown(table))


if __name__ == "__main__":
    call_with(fast_path)
