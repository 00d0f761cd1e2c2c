"""COCO to DAQUAR with Xu et al. 2020 and our recipe: python -m benchmarks.adaptation --help"""

import json as json_format
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

import cli
from benchmarks.jobs import Job, config, run_all
from datamodules.cache import write_text
from lightning_modules.runs.options import call_with
from lightning_modules.runs.shipped import CONFIGS
from lightning_modules.study.sweep import suggest

METHODS = ("target_only", "fine_tune", "dann", "adda", "wdgrl", "sdt", "mmd_modalities", "full")
WHOLE_CONFIGS = ("full", "best")
TABLE_3 = ("target_only", "fine_tune", "full")
FRACTIONS = {"1/8": 0.125, "1/4": 0.25, "1/2": 0.5, "1": 1.0}
SEARCH, TUNED = (
    Path(__file__).with_name(f"adaptation_{name}.yaml") for name in ("search", "tuned")
)


class Study:
    def __init__(self, data: Path, work: Path) -> None:
        self.data, self.work = data.resolve(), work.resolve()

    def arguments(
        self, method: str, settings: dict[str, Any], fraction: str, seed: int, reverse: bool = False
    ) -> tuple[str, ...]:
        source, target = ("daquar", "coco") if reverse else ("coco", "daquar")
        return (
            config("da_custom" if method == "best" else "da_small"),
            *([] if method in WHOLE_CONFIGS else [config(f"methods/{method}")]),
            f"--name={method}",
            f"--data.source={self.data / source}",
            f"--data.target={self.data / target}",
            f"--data.fraction={FRACTIONS[fraction]}",
            f"--data.fraction_seed={seed}",
            f"--seed_everything={seed}",
            *(f"--{name}={value}" for name, value in settings.items()),
        )

    def tune(self, trials: int, processes: int | None) -> dict[str, Any]:
        """Each method gets its config as it ships and trials - 1 random draws, scored on val."""
        jobs = {}
        for method, space in _search_spaces().items():
            np.random.seed(0)  # The search library draws from NumPy's global state.
            search = {"method": "random", "parameters": space}
            drawn = [suggest(search, []) or {} for _ in range(trials - 1)]
            for settings in [{}, *({k: float(f"{v:.2g}") for k, v in d.items()} for d in drawn)]:
                arguments = self.arguments(method, settings, "1/8", seed=0, reverse=False)
                jobs[Job(arguments, self.work / "tuning", "validate")] = method, settings
        results = run_all(jobs, processes)
        tuned = {}
        for method in METHODS:
            own = {job: results[job]["overall"] for job in jobs if jobs[job][0] == method}
            best = max(own, key=own.__getitem__)
            tuned[method] = {"settings": jobs[best][1], "validation_scores": list(own.values())}
        return tuned


def _search_spaces() -> dict[str, dict[str, Any]]:
    spaces = yaml.safe_load(SEARCH.read_text("utf-8"))
    weights = yaml.safe_load((CONFIGS / "sweeps" / "lambda.yaml").read_text("utf-8"))["parameters"]
    joint = ("model.lambda_j", "model.lambda_adv")
    spaces["full"] = spaces["full"] | weights
    spaces["mmd_modalities"] = spaces["mmd_modalities"] | {
        name: weights[name] for name in weights if name not in joint
    }
    return {method: spaces[method] for method in METHODS}


def adaptation(
    data: Path,
    json: Path,
    work: Path = Path("runs/adaptation"),
    seeds: Sequence[int] = (0, 1, 2),
    methods: Sequence[str] = (*METHODS, "best"),
    everything: bool = False,
    tune: int = 0,
    processes: int | None = None,
) -> None:
    """Train and test every method on an eighth of DAQUAR's images and on all of them.

    Args:
        data: The folder with coco/ and daquar/.
        json: Receives each method's test scores, one a seed, and under `source` the
            source models' on COCO.
        work: Keeps the runs. The same command continues where it stopped.
        seeds: Each seeds the source model, the adaptation and the draw of the images.
        methods: `full` is the paper's method, and `best` the open-vocabulary recipe.
        everything: Add 1/4 and 1/2 of the images, and the reverse direction
            with 1/4 of COCO, which is about DAQUAR's size.
        tune: First search this many settings a method on val, and rewrite adaptation_tuned.yaml.
        processes: Runs at a time. The default is one a core.
    """
    study = Study(data, work)
    if tune:
        header = "# Written by `python -m benchmarks.adaptation --tune N`.\n"
        tuned = study.tune(tune, processes)
        write_text(TUNED, header + yaml.safe_dump(tuned, sort_keys=False, default_flow_style=None))
    tuned = yaml.safe_load(TUNED.read_text("utf-8"))

    cells = [(method, fraction) for fraction in ("1/8", "1") for method in methods]
    further = [method for method in methods if everything and method in TABLE_3]
    cells += [(method, part) for part in ("1/4", "1/2", "reverse") for method in further]
    jobs: dict[tuple[str, str], list[Job]] = {}
    for method, part in cells:
        reverse, settings = part == "reverse", tuned.get(method, {}).get("settings", {})
        root = study.work / ("reverse" if reverse else "forward")
        jobs[method, part] = [
            Job(study.arguments(method, settings, "1/4" if reverse else part, seed, reverse), root)
            for seed in seeds
        ]
    results = run_all((job for row in jobs.values() for job in row), processes)

    scores: dict[str, dict[str, Any]] = {method: {} for method in methods}
    for (method, part), row in jobs.items():
        scores[method][part] = [results[job]["overall"] for job in row]
    whole = {method: jobs[method, "1"] for method in methods if method in WHOLE_CONFIGS}
    scores["source"] = {m: [j.scores("source")["overall"] for j in row] for m, row in whole.items()}
    scores["ensemble"] = {method: _ensemble_score(row) for method, row in whole.items()}
    write_text(json, json_format.dumps(scores, indent=2))
    for direction in sorted({row[0].root for row in jobs.values()}):
        runs = [
            str(j.checkpoint.parent) for row in jobs.values() for j in row if j.root == direction
        ]
        output = f"--output={study.work / f'{direction.name}_report'}"
        cli.run(["report", *runs, output, *["--baseline=fine_tune"] * ("fine_tune" in methods)])


def _ensemble_score(jobs: Sequence[Job]) -> float:
    first, *others = (str(job.checkpoint) for job in jobs)
    scores: Any = cli.run(
        ["test", "--ckpt_path", first, *(["--ensemble", *others] if others else [])]
    )
    return scores["overall"]


if __name__ == "__main__":
    call_with(adaptation)
