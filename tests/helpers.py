"""Entering through cli.py, with sizes small enough for a test."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import cli

REPOSITORY = Path(cli.__file__).parent
CONFIGS = REPOSITORY / "configs"
SIZES = ("question_size", "attention_size", "fused_size", "classifier_size")


def config(name):
    return f"--config={CONFIGS / name}.yaml"


def run(*args):
    return cli.run(list(map(str, args)))


def error_of(*args):
    """The message with which the command exits."""
    with pytest.raises(SystemExit) as stopped:
        cli.main(list(map(str, args)))
    assert str(stopped.value.code).startswith("error: ")
    return stopped.value.code


def command(*args):
    return [sys.executable, str(REPOSITORY / "cli.py"), *map(str, args)]


def run_process(*args, **options):
    done = subprocess.run(command(*args), capture_output=True, text=True, timeout=280, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def weights(checkpoint, prefix=""):
    saved = torch.load(checkpoint, weights_only=True)["state_dict"]
    return {k: v for k, v in saved.items() if k.startswith(prefix) and torch.is_tensor(v)}


def same_weights(first, second):
    assert first and first.keys() == second.keys()
    return all(torch.equal(first[name], second[name]) for name in first)


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def short(stage, steps=6):
    schedule = {"max_steps": steps, "min_steps": steps, "warmup_steps": 2, "validations": 2}
    return [f"--{stage}.schedule.{key}={value}" for key, value in schedule.items()]


class Project:
    def __init__(self, root):
        self.root, self.data = root, root / "data"
        self.backbone = root / "resnet"

    def tiny(self, *earlier_stages, grid=16):
        return [
            f"--data.backbone={self.backbone}",
            f"--data.word_vectors={self.root / 'glove.txt'}",
            "--data.windows=[1,2]",
            "--data.batch_size=16",
            *(f"--model.network.{size}=32" for size in SIZES),
            f"--model.network.grid_size={grid}",
            *(option for stage in ("model", *earlier_stages) for option in short(stage)),
            "--trainer.precision=32-true",
            "--trainer.enable_progress_bar=false",
        ]

    def adaptation(self, *args, method=None):
        """Arguments for da_small.yaml, from VQA v2 to the user's folder."""
        stages = ["source_model"] * (method != "target_only")
        stages += ["align_model"] * (method in ("dann", "adda", "wdgrl"))
        return [
            config("da_small"),
            *([config(f"methods/{method}")] if method else []),
            f"--data.source={self.data / 'vqa'}",
            f"--data.target={self.data / 'mine'}",
            *self.tiny(*stages),
            *args,
        ]

    def adapt(self, *args, method=None):
        return run("fit", *self.adaptation(*args, method=method))

    def open_sizes(self, *earlier_stages):
        """For the open-vocabulary recipe, which needs SigLIP's two towers."""
        models = (
            f"--data.backbone={self.root / 'siglip'}",
            f"--data.word_vectors={self.root / 'bert'}",
        )
        return [*self.tiny(*earlier_stages), *models]

    def open_adaptation(self, *args):
        """Arguments for da_custom.yaml, from the regions and VQA v2 to the user's folder."""
        return [
            config("da_custom"),
            f"--data.visual_genome={self.data / 'visual_genome'}",
            f"--data.source={self.data / 'vqa'}",
            f"--data.target={self.data / 'mine'}",
            *self.open_sizes("pretrain_model", "source_model"),
            *args,
        ]

    def transferring(self, *args, base="transfer_oov", overlay=None):
        pretrains = overlay not in ("baselines/standard", "baselines/answer_embedding")
        return [
            config(base),
            *([config(overlay)] if overlay else []),
            "--data.visual_genome.min_group=2",
            "--data.visual_genome.min_count=1",
            '--data.held_out=["green","triangle"]',
            *self.tiny(*["pretrain_model"] * pretrains, grid=0),
            *args,
        ]

    def transfer(self, *args, **options):
        return run("fit", *self.transferring(*args, **options))
