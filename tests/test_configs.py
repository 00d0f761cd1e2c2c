"""Every shipped config goes through fit, test and predict."""

import pytest
import yaml
from pytorch_lightning.callbacks import Callback

from lightning_modules.runs.folders import logged_values
from tests.helpers import CONFIGS, config, read_json, run

SHIPPED = sorted(
    path.relative_to(CONFIGS).with_suffix("").as_posix()
    for path in CONFIGS.rglob("*.yaml")
    if path.parent.name != "sweeps"
)
ON_TRANSFER = ("baselines/", "overlays/authors_protocol", "overlays/few_regions")


class EveryParameterLearns(Callback):
    """Fails the run unless some step gives each trainable parameter a gradient."""

    def on_train_start(self, trainer, module):
        self.waiting = {name: p for name, p in module.named_parameters() if p.requires_grad}

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.waiting = {n: p for n, p in self.waiting.items() if p.grad is None or not p.grad.any()}

    def on_train_end(self, trainer, module):
        assert not self.waiting, list(self.waiting)


CHECKED = f"--trainer.callbacks={__name__}.EveryParameterLearns"


def arguments_for(name, project):
    if name == "da_small":
        return project.adaptation()
    if name == "da_custom":
        return project.open_adaptation()
    if name.startswith("open_"):
        stages = ["pretrain_model", *["source_model"] * (name == "open_vizwiz")]
        words = ['--data.held_out=["green"]'] * (name == "open_oov")
        return [
            config(name),
            "--data.visual_genome.min_count=1",
            *words,
            *project.open_sizes(*stages),
        ]
    if name.startswith("transfer"):
        return project.transferring(base=name)
    if name.startswith(ON_TRANSFER):
        return project.transferring(overlay=name)
    if name == "pretrain_vg":
        sources = "--data.visual_genome.min_group=2", *project.tiny(grid=0)
        pretrained = run("fit", config(name), *sources, CHECKED)
        return project.transferring(f"--model.start_from={pretrained}")
    stages = ["source_model"] * (name != "methods/target_only")
    stages += ["align_model"] * ("align_model" in (CONFIGS / f"{name}.yaml").read_text())
    single = ["--trainer.strategy=auto"]  # test_distributed.py starts real processes.
    return [config("da_vizwiz"), config(name), *project.tiny(*stages), *single]


@pytest.mark.parametrize("name", SHIPPED)
def test_fit_test_and_predict(project, name):
    checkpoint = run("fit", *arguments_for(name, project), CHECKED)
    scores = run("test", "--ckpt_path", checkpoint)
    assert 0 <= scores["overall"] <= scores["ceiling"] <= 100
    assert len(logged_values(checkpoint.parent, "val/score")) == 2
    submission = read_json(run("predict", "--ckpt_path", checkpoint))
    assert submission and all(isinstance(entry["answer"], str) for entry in submission)


@pytest.mark.parametrize("base", ["adaptation", "open_adaptation"])
@pytest.mark.parametrize("method", ["dann", "adda", "wdgrl"])
def test_an_unsupervised_stage_trains_each_of_its_parameters(project, base, method, tmp_path):
    stage = yaml.safe_load((CONFIGS / "methods" / f"{method}.yaml").read_text())["align_model"]
    (file := tmp_path / "alone.yaml").write_text(yaml.safe_dump({"model": stage}))
    base = getattr(project, base)()
    assert run("fit", base[0], f"--config={file}", *base[1:], CHECKED).exists()


def test_da_vizwiz_has_the_papers_figures():
    saved = yaml.safe_load((CONFIGS / "da_vizwiz.yaml").read_text())
    data, model = saved["data"]["init_args"], saved["model"]["init_args"]
    assert sum(side**2 for side in data["windows"]) == 100
    assert (data["question_tokens"], data["batch_size"]) == (24, 128)
    assert (model["network"]["question_size"], model["network"]["fused_size"]) == (1024, 4096)
    weights = ("lambda_j", "lambda_mm", "lambda_adv", "gamma_v", "gamma_q", "gamma_c")
    assert [model[name] for name in weights] == [0.025, 0.008, 0.003, 0.8, 1, 0.001]
    schedule = ("learning_rate", "warmup_steps", "decay_every", "decay_factor")
    assert [model["schedule"][name] for name in schedule] == [0.01, 2000, 4000, 0.15]
