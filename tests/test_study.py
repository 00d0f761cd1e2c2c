"""W&B, sweeps and reports."""

import csv
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
import pytest
import torch
import yaml

import cli
from lightning_modules.study import sweep
from lightning_modules.study.bootstrap import paired_interval
from lightning_modules.study.gap import domain_accuracy
from tests.generated import read_csv, write_csv
from tests.helpers import CONFIGS, command, config, error_of, read_json, run

LAMBDA = CONFIGS / "sweeps" / "lambda.yaml"


def test_wandb_logs_offline_twice_in_one_folder(project, tmp_path):
    for _ in range(2):
        project.adapt(config("overlays/wandb"), f"--trainer.default_root_dir={tmp_path}")
    logs = sorted(tmp_path.glob("*/wandb/offline-run-*"))
    assert len({folder.parent.parent for folder in logs}) == len(logs) == 2
    for folder in logs:
        [record], [table] = folder.glob("*.wandb"), folder.glob("files/media/table/predictions*")
        for logged in (b"train/mmd_joint", b"val/best_score", b"lambda_adv", b"seed_everything"):
            assert logged in record.read_bytes()
        assert len(read_json(table)["data"]) == 30


def test_online_wandb_without_a_key_stops_before_any_work(tmp_path):
    keyless = {name: value for name, value in os.environ.items() if not name.startswith("WANDB")}
    keyless |= {"HOME": str(tmp_path), "WANDB_BASE_URL": "http://127.0.0.1:9"}
    arguments = command("fit", config("da_vizwiz"), config("overlays/wandb"))
    done = subprocess.run(
        arguments, env=keyless, cwd=tmp_path, input="", capture_output=True, text=True, timeout=100
    )
    assert "error: W&B has no API key" in done.stderr and "Traceback" not in done.stderr


def test_logging_is_local_by_default(adapted):
    assert not list(adapted.parents[2].glob("wandb")) and not (adapted.parent / "wandb").exists()


def test_the_command_is_the_one_that_wandbs_agent_builds():
    from wandb.sdk.launch.sweeps.utils import create_sweep_command, create_sweep_command_args

    shipped, parameters = yaml.safe_load(LAMBDA.read_text()), {"model.a": 1e-05, "model.b": 2}
    theirs = create_sweep_command_args({"args": {k: {"value": v} for k, v in parameters.items()}})
    ours = sweep.agent_command(shipped, parameters)
    assert ours[2:] == ["cli.py", *create_sweep_command(shipped["command"])[3:-1], *theirs["args"]]


@pytest.fixture
def sweep_file(tmp_path):
    """The shipped file, with its configs found from any folder and W&B's slow start left out."""
    text = LAMBDA.read_text().replace("  - --config\n  - configs/overlays/wandb.yaml\n", "")
    (file := tmp_path / "lambda.yaml").write_text(text.replace("- configs/", f"- {CONFIGS}/"))
    return file


def sweeping(project, file, count, *more):
    arguments = shlex.join([*project.tiny("source_model"), *more])
    return (
        "sweep",
        file,
        "--count",
        count,
        "--output",
        file.parent / "out",
        f"--arguments={arguments}",
    )


def test_agents_that_start_together_share_the_source_model_and_the_features(project, sweep_file):
    arguments = sweeping(project, sweep_file, 2, f"--data.cache_dir={sweep_file.parent / 'cache'}")
    agents = [
        subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True) for _ in "ab"
    ]
    logs = "".join(agent.communicate(timeout=200)[1] for agent in agents)
    assert [agent.returncode for agent in agents] == [0, 0], logs[-3000:]
    assert logs.count("Training the source_model") == logs.count("Reusing the source_model") == 1
    assert logs.count("Extracting features:   0%") == 2  # The source and the target
    trials = sorted(sweep_file.parent.glob("out/trial_*"))
    assert len(trials) == 2
    for trial in trials:
        [used] = trial.glob("*/config.yaml")
        model, drawn = (
            yaml.safe_load(used.read_text())["model"],
            read_json(trial / "parameters.json"),
        )
        assert len(drawn) == 6
        assert {name: model["init_args"][name.removeprefix("model.")] for name in drawn} == drawn


def test_a_sweep_continues_after_an_interruption(project, sweep_file, monkeypatch):
    started = []

    def in_this_process(arguments, **_):
        started.append([word for word in arguments if word.startswith("--model.lambda")])
        if len(started) == 2:
            raise KeyboardInterrupt
        return subprocess.CompletedProcess(arguments, 0, f"{cli.run(arguments[3:])}\n")

    monkeypatch.setattr(sweep, "subprocess", type("Fake", (), {"run": in_this_process, "PIPE": 0}))
    with pytest.raises(KeyboardInterrupt):
        run(*sweeping(project, sweep_file, 3))
    result = run(*sweeping(project, sweep_file, 3))
    assert len(started) == 4 and started[1] == started[2] != started[3]
    scores = [read_json(file)["score"] for file in sweep_file.parent.glob("out/*/result.json")]
    assert result["finished_trials"] == len(scores) == 3 and result["best"]["score"] == max(scores)
    assert Path(result["best"]["checkpoint"]).exists()
    assert run(*sweeping(project, sweep_file, 3)) == result and len(started) == 4

    folders = [f"--data.source={project.data / 'vqa'}", f"--data.target={project.data / 'mine'}"]
    other = "--experiment", CONFIGS / "da_custom.yaml", "--output", sweep_file.parent / "other"
    best = run(*sweeping(project, sweep_file, 1, *folders), *other)["best"]
    assert Path(best["checkpoint"]).parent.name == "da_custom_0"


def test_trials_that_keep_failing_do_not_block_a_sweep(project, sweep_file, monkeypatch):
    def failing_at_first(trial, *_):
        if trial.name in ("trial_0", "trial_1", "trial_2"):
            return False
        return (trial / "result.json").write_text('{"score": 1.0}')

    monkeypatch.setattr(sweep, "_run_trial", failing_at_first)
    assert "3 trials in a row failed" in error_of(*sweeping(project, sweep_file, 2))
    assert run(*sweeping(project, sweep_file, 2))["finished_trials"] == 2


def test_report_scores_again_after_the_test_file_changes(project, tmp_path):
    folder = shutil.copytree(project.data / "mine", tmp_path / "mine")
    checkpoint = project.adapt(f"--data.target={folder}", "--trainer.max_steps=40")
    assert run("test", "--ckpt_path", checkpoint)["overall"] > 0
    write_csv(folder / "test.csv", [[*row[:2], "other"] for row in read_csv(folder / "test.csv")])
    run("report", checkpoint.parent, "--no-gap", "--output", tmp_path)
    assert read_csv(tmp_path / "scores.csv") == [["da_small", "1.0", "1", "0.0", ""]]


def test_a_sweep_file_can_start_no_other_program(sweep_file):
    text = sweep_file.read_text()
    sweep_file.write_text(text.replace("${interpreter}", "touch"))
    assert "set `program` to cli.py" in error_of("sweep", sweep_file)
    sweep_file.write_text(text.replace("method: bayes", "method: guess"))
    assert "is not a sweep" in error_of("sweep", sweep_file)


def test_report_gives_means_spreads_gains_and_gaps(project, tmp_path, capsys):
    scores = {}
    for name, method in (("=ours|", None), ("base", "fine_tune"), ("alone", "target_only")):
        options = f"--name={name}", f"--trainer.default_root_dir={tmp_path / 'runs'}"
        runs = [project.adapt(*options, f"--seed_everything={s}", method=method) for s in (0, 1)]
        scores[name] = [
            run("test", "--ckpt_path", r, "--output", tmp_path)["overall"] for r in runs
        ]
    run("report", tmp_path / "runs", "--baseline", "base", "--output", out := tmp_path / "report")

    rows = {
        row["run"]: row for row in csv.DictReader((out / "scores.csv").read_text().splitlines())
    }
    ours = {key: float(value) for key, value in rows["'=ours|"].items() if key != "run"}
    assert ours["seeds"] == 2 and rows["base"]["difference"] == ""
    assert ours["score"] == pytest.approx(fmean(scores["=ours|"]), abs=0.02)
    assert ours["spread"] == pytest.approx(stdev(scores["=ours|"]), abs=0.02)
    assert ours["difference"] == pytest.approx(ours["score"] - fmean(scores["base"]), abs=0.02)
    assert ours["low"] <= ours["difference"] <= ours["high"]
    gaps = list(csv.DictReader((out / "gap.csv").read_text().splitlines()))
    assert len(gaps) == 2 and all(float(gap["mmd_question_before"]) > 0 for gap in gaps)
    assert "=ours\\|" in (out / "report.md").read_text() and "=ours|" in capsys.readouterr().out
    assert all((out / name).read_bytes()[1:4] == b"PNG" for name in ("scores.png", "gap.png"))
    assert "must name one of" in error_of("report", tmp_path / "runs", "--baseline", "none")


def test_runs_with_other_settings_are_never_averaged_as_seeds(project, tmp_path):
    for weight in (1, 2):
        project.adapt(
            f"--model.lambda_j={weight}", f"--trainer.default_root_dir={tmp_path / 'runs'}"
        )
    run("report", tmp_path / "runs", "--no-gap", "--validation", "--output", tmp_path)
    rows = list(csv.DictReader((tmp_path / "scores.csv").read_text().splitlines()))
    assert [row["run"] for row in rows] == [f"da_small model.lambda_j={n}" for n in (1, 2)]


def test_the_interval_is_that_of_images_and_not_of_questions():
    by_image = np.random.default_rng(0).normal(size=400)
    low, high = paired_interval(by_image.repeat(9), np.arange(400).repeat(9).astype(str))
    assert high - low == pytest.approx(2 * 1.96 * by_image.std() / 20, rel=0.1)


def test_a_fresh_domain_classifier_is_at_chance_only_without_a_shift():
    torch.manual_seed(0)
    source, target, half = torch.randn(600, 20), torch.randn(200, 20), torch.arange(800) % 2 == 0
    assert domain_accuracy(source, target, half) == pytest.approx(50, abs=8)
    assert domain_accuracy(source, target + 1, half) > 95
