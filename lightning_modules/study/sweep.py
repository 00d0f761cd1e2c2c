"""`cli.py sweep`: a W&B sweep file, searched by W&B's own library with no server."""

import json
import logging
import os
import shlex
import subprocess
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import yaml
from filelock import Timeout

from datamodules.cache import digest, lock_for, locked, write_text
from datamodules.errors import InputError
from datamodules.readers.rows import read_text
from lightning_modules.runs.folders import LAST, logged_values, new_folder, numbered
from lightning_modules.runs.shipped import located

log = logging.getLogger(__name__)

# The search library still spells a pydantic setting the old way.
warnings.filterwarnings("ignore", "Valid config keys have changed in V2")

PARAMETERS, RESULT, FAILED = "parameters.json", "result.json", "failed"
FAILURES_IN_A_ROW = 3


def sweep(
    file: Path,
    /,
    count: int | None = None,
    output: Path | None = None,
    experiment: Path | None = None,
    arguments: str = "",
) -> dict[str, Any]:
    """Run a W&B sweep file locally. The same command continues it, or adds a parallel agent.

    Args:
        file: The file that `wandb sweep` would take.
        count: The number of finished trials to reach. The default is the file's run_cap.
        output: The sweep's folder. The default is one under runs/ for this file and arguments.
        experiment: A config to use in place of the first one in the file's command.
        arguments: Further arguments for every trial, as in --arguments="--data.source DIR".
    """
    config = _read_config(located(file))
    if experiment:
        if "--config" not in config["command"][:-1]:
            raise InputError(f"{file}'s command has no --config for --experiment to replace.")
        config["command"][config["command"].index("--config") + 1] = str(experiment)
    search = {key: config[key] for key in ("method", "metric", "parameters")}
    identity = digest(search, config["command"], arguments)
    folder = output or Path("runs") / f"sweep_{file.stem}_{identity[:8]}"
    if not (marker := folder / "sweep.json").exists():
        write_text(marker, json.dumps({"identity": identity, "arguments": arguments} | config))
    if json.loads(read_text(marker))["identity"] != identity:
        raise InputError(f"{folder} holds a sweep with other settings. Choose another --output.")
    count = count or config.get("run_cap")
    if not count and config["method"] != "grid":
        raise InputError(f"{file} has no run_cap, so it would never end. Give --count.")

    failed: list[Path] = []
    in_a_row = 0
    while in_a_row < FAILURES_IN_A_ROW:
        with _next_trial(folder, search, count, failed) as trial:
            if trial is None:
                return _best_trial(folder, search["metric"])
            if _run_trial(trial, config, shlex.split(arguments)):
                in_a_row = 0
            else:
                failed.append(trial)
                # A trial that fails again, as one that diverges will, must not end the sweep.
                in_a_row += not (trial / FAILED).exists()
                (trial / FAILED).touch()
    raise InputError(
        f"{FAILURES_IN_A_ROW} trials in a row failed; their errors are above. Fix the cause and "
        "run the same command, which tries them again."
    )


def agent_command(
    config: dict[str, Any], parameters: dict[str, Any], extra: Sequence[str] = ()
) -> list[str]:
    """The file's `command` with W&B's macros expanded; `extra` goes before the parameters."""
    macros = {
        "${env}": [] if os.name == "nt" else ["/usr/bin/env"],
        "${interpreter}": [sys.executable],
        "${program}": [str(config.get("program"))],
        "${args}": [*extra, *(f"--{name}={value}" for name, value in parameters.items())],
    }
    return [word for part in map(str, config["command"]) for word in macros.get(part, [part])]


def _read_config(file: Path) -> dict[str, Any]:
    try:
        import jsonschema
        from sweeps import SweepConfig
    except ImportError as error:
        raise InputError("Local sweeps need one more package: pip install sweeps.") from error
    try:
        config = yaml.safe_load(read_text(file))
        for values in config["parameters"].values():
            # YAML 1.1 reads 1e-4 as text; W&B reads it as a number.
            values |= {
                k: float(values[k]) for k in ("min", "max") if isinstance(values.get(k), str)
            }
        SweepConfig(config)
        command = [str(part) for part in config["command"]]
        config["metric"]["name"]
    except (
        yaml.YAMLError,
        jsonschema.ValidationError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        raise InputError(
            f"{file} is not a sweep with method, metric, parameters and command ({error}). "
            "configs/sweeps/lambda.yaml is an example."
        ) from error
    # A sweep file is data: it may choose the settings of `fit`, but no other program.
    starts_fit = command[:4] == ["${env}", "${interpreter}", "${program}", "fit"]
    macros = [part for part in command[4:] if "${" in part]
    if not starts_fit or macros != ["${args}"] or Path(str(config.get("program"))).name != "cli.py":
        raise InputError(
            f"{file}: set `program` to cli.py, and `command` to ${{env}}, ${{interpreter}}, "
            "${program}, fit, any options, and ${args}."
        )
    return config | {"program": str(Path(__file__).parents[2] / "cli.py")}


@contextmanager
def _next_trial(
    folder: Path, search: dict[str, Any], count: int | None, failed: list[Path]
) -> Iterator[Path | None]:
    """An interrupted trial or else a new one, locked while it runs; None at the sweep's end."""
    with locked(folder / "sweep.json"):
        trials = numbered(folder, "trial")
        trials = [trial for trial in trials if (trial / PARAMETERS).exists()]
        open_trials = [t for t in trials if not (t / RESULT).exists() and t not in failed]
        chosen = next(filter(_is_free, open_trials), None)
        if count and len(trials) - len(failed) - (chosen is not None) >= count:
            chosen = chosen if sum((t / RESULT).exists() for t in trials) < count else None
        elif chosen is None and (parameters := suggest(search, list(map(_history, trials)))):
            chosen = new_folder(folder, "trial")
            write_text(chosen / PARAMETERS, json.dumps(parameters))
        lock = lock_for(chosen / RESULT).acquire() if chosen else nullcontext()
    with lock:
        yield chosen


def _is_free(trial: Path) -> bool:
    try:
        with lock_for(trial / RESULT).acquire(timeout=0):
            return True
    except Timeout:
        return False


def _history(trial: Path) -> tuple[dict[str, Any], float | None]:
    finished = (trial / RESULT).exists()
    score = json.loads(read_text(trial / RESULT))["score"] if finished else None
    return json.loads(read_text(trial / PARAMETERS)), score


def suggest(
    search: dict[str, Any], history: Sequence[tuple[dict[str, Any], float | None]]
) -> dict[str, Any] | None:
    """The next parameters, from earlier ones and their scores; None when a grid is exhausted."""
    import sweeps

    runs = [
        sweeps.SweepRun(
            config={name: {"value": value} for name, value in parameters.items()},
            state=sweeps.RunState.running if score is None else sweeps.RunState.finished,
            summary_metrics={} if score is None else {search["metric"]["name"]: score},
        )
        for parameters, score in history
    ]
    run = sweeps.next_run(search, runs)
    return {name: entry["value"] for name, entry in run.config.items()} if run else None


def _run_trial(trial: Path, config: dict[str, Any], extra: list[str]) -> bool:
    resumed = [f"--ckpt_path={last}" for last in sorted(trial.glob(f"*/{LAST}"))[-1:]]
    place = [f"--trainer.default_root_dir={trial}", *resumed]
    command = agent_command(config, _history(trial)[0], [*extra, *place])
    log.info("%s: %s", trial.name, shlex.join(command))
    environment = {"WANDB_MODE": "offline", **os.environ}
    finished = subprocess.run(
        command, env=environment, stdout=subprocess.PIPE, text=True, check=False
    )
    if finished.returncode:
        return False
    checkpoint, metric = Path(finished.stdout.splitlines()[-1]), config["metric"]["name"]
    if not (values := logged_values(checkpoint.parent, metric)):
        raise InputError(f"The trial logged no `{metric}`. Set the metric to val/best_score.")
    write_text(trial / RESULT, json.dumps({"score": values[-1], "checkpoint": str(checkpoint)}))
    (checkpoint.parent / LAST).unlink(missing_ok=True)  # Three times the model, and now useless.
    return True


def _best_trial(folder: Path, metric: dict[str, Any]) -> dict[str, Any]:
    results = [
        json.loads(read_text(trial / RESULT)) | {"parameters": _history(trial)[0]}
        for trial in numbered(folder, "trial")
        if (trial / RESULT).exists()
    ]
    choose = max if metric.get("goal") == "maximize" else min
    best = choose(results, key=lambda result: result["score"], default=None)
    return {"folder": str(folder), "finished_trials": len(results), "best": best}
