"""A run that is stopped in mid-epoch ends with the weights of one left alone."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
import torch
from pytorch_lightning.callbacks import Callback

from datamodules.cache import lock_for
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.runs.folders import logged_values
from lightning_modules.stage import Stage
from tests import generated
from tests.helpers import command, config, error_of, run, same_weights, short, weights


# Saves at steps 5, 10 and 15; an epoch has 8 steps or more, or 3 in pretraining.
def longer(*stages):
    options = [option for stage in stages for option in short(stage, steps=15)]
    return [*options, *(f"--{stage}.schedule.validations=3" for stage in stages)]


class KilledError(Exception):
    pass


class Kill(Callback):
    def on_train_batch_start(self, trainer, *_):
        if trainer.global_step == 12:
            os.killpg(0, signal.SIGKILL)


class Spoil(Callback):
    """At the last step, after which no loss would show it."""

    def on_after_backward(self, trainer, module):
        if trainer.global_step == 5:
            module.network.text.gru.bias_ih_l0.grad.fill_(torch.nan)


def stop_once(monkeypatch, step):
    """Stop each stage, the first time that it reaches this step."""
    stopped, training_step = set(), Stage.training_step

    def stopping(self, batch, index):
        stage = str(self.trainer.default_root_dir)
        if self.global_step == step and stage not in stopped:
            stopped.add(stage)
            raise KilledError
        return training_step(self, batch, index)

    monkeypatch.setattr(Stage, "training_step", stopping)
    return stopped


@pytest.mark.parametrize(
    ("method", "workers", "step"),
    [
        (None, 2, 7),
        ("dann", 0, 12),
        ("adda", 0, 7),
        ("wdgrl", 0, 7),
        ("sdt", 0, 12),
        ("transfer_oov", 2, 7),
        ("transfer_mixed", 0, 12),
    ],
)
def test_every_stage_resumes_to_the_same_weights(
    project, tmp_path, monkeypatch, method, workers, step
):
    if str(method).startswith("transfer"):
        stages, arguments = ["pretrain_model", "model"], project.transferring(base=method)
    else:
        stages = ["source_model", "model"] + ["align_model"] * (method in ("dann", "adda", "wdgrl"))
        arguments = project.adaptation(method=method)
    arguments += [*longer(*stages), f"--data.num_workers={workers}"]

    def places(name):
        return (
            f"--data.cache_dir={tmp_path / name}",
            f"--trainer.default_root_dir={tmp_path / name}",
        )

    alone = run("fit", *arguments, *places("alone")).parent
    stopped = stop_once(monkeypatch, step)
    for _ in stages:
        with pytest.raises(KilledError):
            run("fit", *arguments, *places("stopped"))
    [last] = tmp_path.glob("stopped/*/last.ckpt")
    assert len(stopped) == len(stages)
    named = ["--ckpt_path", last] if workers else []
    assert run("fit", *arguments, *places("stopped"), *named).parent == last.parent
    assert last.parent.name == alone.name and len(list(last.parent.glob("metrics/*"))) == 2
    for checkpoint in alone.glob("*.ckpt"):
        assert same_weights(weights(checkpoint), weights(last.with_name(checkpoint.name)))
    assert (
        logged_values(last.parent, "val/best_score")[-1]
        == logged_values(alone, "val/best_score")[-1]
    )


def test_a_killed_process_resumes_from_its_checkpoint_alone(project, tmp_path):
    arguments = project.adaptation(*longer("model"), "--data.num_workers=1")
    alone = run("fit", *arguments).with_name("last.ckpt")
    killing = f"--trainer.callbacks={__name__}.Kill", f"--trainer.default_root_dir={tmp_path}"
    killed = subprocess.run(
        command("fit", *arguments, *killing), start_new_session=True, timeout=200
    )
    assert killed.returncode == -signal.SIGKILL
    [last] = tmp_path.glob("*/last.ckpt")
    assert not same_weights(weights(last), weights(alone))
    run("fit", "--ckpt_path", last)
    assert same_weights(weights(last), weights(alone))


def test_resuming_with_accumulation_that_does_not_divide_an_epoch(project, tmp_path, monkeypatch):
    options = *longer("model"), "--trainer.accumulate_grad_batches=3"
    alone = project.adapt(*options).with_name("last.ckpt")
    stop_once(monkeypatch, 7)
    with pytest.raises(KilledError):
        project.adapt(*options, f"--trainer.default_root_dir={tmp_path}")
    [last] = tmp_path.glob("*/last.ckpt")
    run("fit", "--ckpt_path", last)
    assert same_weights(weights(last), weights(alone))


@pytest.mark.parametrize("change", ["nothing", "a setting", "an answer", "the code", "a lock"])
def test_only_the_same_command_on_the_same_data_carries_on(project, tmp_path, monkeypatch, change):
    mine = shutil.copytree(project.data / "mine", tmp_path / "mine")
    (code := tmp_path / "own_mmd.py").write_text("import lightning_modules as m\nclass D(m.MMD): 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "own_mmd", raising=False)
    places = f"--data.target={mine}", f"--trainer.default_root_dir={tmp_path}"
    arguments = [*places, "--model.distance=own_mmd.D"]
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        project.adapt(*arguments, "--name=earlier")
        stop_once(patch, 4)
        project.adapt(*arguments)
    lock = lock_for(tmp_path / "da_small_0" / "unfinished")
    if change == "a setting":
        arguments.append("--model.lambda_j=1")
    elif change == "an answer":
        swap_two_answers(mine / "train.csv")
    elif change == "the code":
        code.write_text(code.read_text() + "0")
    elif change == "a lock":
        lock.acquire()
    folder = project.adapt(*arguments).parent
    assert folder.name == ("da_small_0" if change == "nothing" else "da_small_1")
    assert not (folder / "unfinished").exists()


def swap_two_answers(table):
    rows = generated.read_csv(table)
    other = next(row for row in rows[2:] if row[2] != rows[1][2])
    rows[1][2], other[2] = other[2], rows[1][2]
    generated.write_csv(table, rows)


def test_weights_that_are_not_finite_replace_no_checkpoint(project, tmp_path):
    arguments = f"--trainer.default_root_dir={tmp_path}", f"--trainer.callbacks={__name__}.Spoil"
    assert "`network.text.gru.bias_ih_l0` stopped" in error_of(
        "fit", *project.adaptation(*arguments)
    )
    last = Checkpoint(tmp_path / "da_small_0" / "last.ckpt")
    assert last.content["global_step"] == 3
    assert all(one.isfinite().all() for one in last.network.parameters())


def test_a_moved_run_keeps_its_best_checkpoint(adapted, tmp_path, monkeypatch):
    moved = shutil.copytree(adapted.parent, tmp_path / "moved")
    monkeypatch.setattr("lightning_modules.VQAScore.compute", lambda self: torch.zeros(()))
    run("fit", "--ckpt_path", moved / "last.ckpt", "--trainer.max_steps=50")
    assert not same_weights(weights(moved / "last.ckpt"), weights(adapted.with_name("last.ckpt")))
    assert same_weights(weights(moved / "best.ckpt"), weights(adapted))


def test_resuming_refuses_to_become_another_run(project, adapted, tmp_path):
    assert "last.ckpt" in error_of("fit", "--ckpt_path", adapted)
    resuming = "fit", "--ckpt_path", shutil.copy(adapted.with_name("last.ckpt"), tmp_path)
    assert "model.schedule.min_steps is 150, not 6" in error_of(*resuming, config("da_small"))
    other = shutil.copytree(project.data / "mine", tmp_path / "mine")
    assert run(*resuming, f"--data.target={other}").exists()
    swap_two_answers(other / "train.csv")
    assert "their answers have changed" in error_of(*resuming, f"--data.target={other}")
    (other / "train.csv").write_text((other / "train.csv").read_text().replace("red", "ruby"))
    assert "other words, answers" in error_of(*resuming, f"--data.target={other}")
