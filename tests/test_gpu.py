"""What only a GPU can show. The other tests also use one where there is one."""

import copy
import os

import pytest
import torch
from lightning_utilities import apply_to_collection
from pytorch_lightning.callbacks import Callback

from datamodules import DomainPair, devices
from lightning_modules import Architecture, MultiModalAdaptation
from tests.helpers import read_json, run, run_process, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class NeverWaits(Callback):
    """Fails the run if the host waits for the GPU, from the second step's end to the fifth's."""

    def on_train_batch_end(self, trainer, *_):
        torch.cuda.set_sync_debug_mode("error" if 2 <= trainer.global_step < 5 else "default")

    def on_exception(self, *_):
        torch.cuda.set_sync_debug_mode("default")


UNBROKEN = f"--trainer.callbacks={__name__}.NeverWaits", "--model.schedule.validations=1"


def test_a_wait_is_noticed(project):
    with pytest.raises(RuntimeError, match="synchronizing"):
        project.adapt(*UNBROKEN, "--trainer.log_every_n_steps=1")


@pytest.mark.parametrize("resident_share", [0, 0.5])
@pytest.mark.parametrize("recipe", ["papers", "grouped", "sdt", "open", "transfer"])
def test_the_host_never_waits_in_a_step(project, recipe, resident_share, monkeypatch):
    monkeypatch.setattr(devices, "RESIDENT_SHARE", resident_share)
    arguments = {
        "papers": project.adaptation("--model.schedule.optimiser=adamax"),
        "grouped": project.adaptation("--data.questions_per_image=2", "--model.schedule.clip=1"),
        "sdt": project.adaptation(method="sdt"),
        "open": project.open_adaptation("--model.replay=0.5"),
        "transfer": project.transferring(),
    }[recipe]
    assert run("fit", *arguments, *UNBROKEN, "--trainer.precision=bf16-mixed").exists()


@pytest.mark.parametrize("classifier", ["mlp", "text_tied"])
@pytest.mark.parametrize(("bf16", "error"), [(False, 0.005), (True, 0.2)])
def test_gradients_are_those_of_a_cpu_in_float32(project, classifier, bf16, error):
    models = {"backbone": str(project.root / "siglip"), "word_vectors": str(project.root / "bert")}
    data = DomainPair(project.data / "vqa", project.data / "mine", 2, windows=[1, 2], **models)
    torch.manual_seed(0)
    stage = MultiModalAdaptation(
        network=Architecture(*[64] * 5, 0, 0, classifier, region_dropout=0)
    )
    stage.attach(data)
    stage.steps = 1
    data.setup("fit")
    batch = next(iter(data.train_dataloader()))

    def gradients(device):
        moved = copy.deepcopy(stage).to(device)
        with torch.autocast("cuda", torch.bfloat16, enabled=bf16):
            terms = moved.terms(apply_to_collection(batch, torch.Tensor, torch.Tensor.to, device))
        # As small as a large batch's or a weak term's, which float16 would lose.
        (1e-4 * sum(weight * value for weight, value in terms.values())).backward()
        return {name: p.grad.cpu() for name, p in moved.named_parameters() if p.requires_grad}

    found = gradients("cuda")
    errors = {
        name: float((found[name] - expected).norm() / expected.norm())
        for name, expected in gradients("cpu").items()
        if expected.norm() > 1e-9
    }
    assert any("gru" in name for name in errors)
    assert {name: value for name, value in errors.items() if not value < error} == {}


def test_the_weights_are_the_same_wherever_the_features_are_kept(project, monkeypatch):
    plain = "--model.schedule.optimiser=sgd", "--model.schedule.learning_rate=0.1"

    def trained(*arguments):
        last = project.adapt(*plain, *arguments, "--trainer.max_steps=30").with_name("last.ckpt")
        return weights(last)

    resident, from_workers = trained(), trained("--data.num_workers=2")
    monkeypatch.setattr(devices, "RESIDENT_SHARE", 0)
    for other in (from_workers, trained()):
        torch.testing.assert_close(other, resident, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("base", ["adaptation", "open_adaptation"])
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
def test_mixed_precision_learns_as_float32_does(project, base, precision):
    arguments = getattr(project, base)("--trainer.max_steps=120", "--model.schedule.clip=5")
    plain, mixed = (
        run("test", "--ckpt_path", run("fit", *arguments, f"--trainer.precision={one}"))["overall"]
        for one in ("32-true", precision)
    )
    assert mixed > plain - 15


def test_a_run_goes_on_where_there_is_no_gpu(project, tied, tmp_path):
    without = {"env": os.environ | {"CUDA_VISIBLE_DEVICES": ""}}
    scores = run("test", "--ckpt_path", tied)
    run_process("test", "--ckpt_path", tied, "--output", tmp_path, **without)
    assert read_json(tmp_path / "scores.json")["overall"] == pytest.approx(scores["overall"], abs=7)
    last = project.adapt().with_name("last.ckpt")
    assert run_process("fit", "--ckpt_path", last, **without).strip().endswith("best.ckpt")


def test_ddp_trains_through_nccl(project):
    arguments = project.adaptation("--trainer.strategy=ddp", method="wdgrl")
    best = run_process("fit", *arguments).strip().splitlines()[-1]
    assert run("test", "--ckpt_path", best)["questions"] == 33
