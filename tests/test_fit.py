import random
import shutil

import pytest
import torch
from pytorch_lightning import Trainer

from datamodules import FolderDataModule
from lightning_modules import Architecture, Schedule, Supervised
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.runs.folders import logged_values
from tests import generated
from tests.helpers import config, error_of, run, same_weights, weights


def test_the_objective_is_equation_8_and_terms_are_logged_unweighted(project):
    given = {"lambda_j": 2, "lambda_mm": 3, "lambda_adv": 5, "gamma_v": 7, "gamma_q": 0.5}
    options = [f"--model.{key}={value}" for key, value in (given | {"gamma_c": 0.1}).items()]
    folder = project.adapt(*options).parent

    def term(name):
        return logged_values(folder, f"train/{name}")[-1]

    expected = term("classification") + 0.1 * term("source_classification") + 2 * term("mmd_joint")
    expected += 3 * (7 * term("mmd_visual") + 0.5 * term("mmd_question")) + 5 * term("adversarial")
    assert term("total") == pytest.approx(expected, rel=1e-4)


def test_the_source_model_is_reused_until_its_settings_change(project, tmp_path, caplog):
    caplog.set_level("INFO")
    cache = f"--data.cache_dir={tmp_path}"
    first = project.adapt(cache)
    (project.root / "notes.log").touch()
    again = project.adapt(cache)
    assert first != again and same_weights(weights(first), weights(again))
    project.adapt(cache, "--model.lambda_j=1", f"--data.target={project.data / 'vizwiz'}")
    project.adapt(cache, "--data.fraction=0.5", method="fine_tune")
    assert caplog.text.count("Training the source_model") == 1
    project.adapt(cache, "--source_model.schedule.learning_rate=0.005")
    project.adapt(cache, "--seed_everything=1")
    assert caplog.text.count("Training the source_model") == 3


def test_a_runs_saved_config_repeats_the_run(project):
    first = project.adapt("--data.word_vectors=null", method="target_only")
    again = run("fit", "--config", first.with_name("config.yaml"))
    assert again != first and same_weights(weights(first), weights(again))


def test_training_learns_and_keeps_the_best_checkpoint(project):
    longer = "--trainer.max_steps=200", "--model.schedule.learning_rate=0.01"
    longer += "--model.network.input_dropout=0", "--model.network.dropout=0"
    checkpoint = project.adapt(*longer, "--model.schedule.validations=4", method="fine_tune")
    scores = run("validate", "--ckpt_path", checkpoint)
    assert scores["overall"] > scores["best_constant"]["score"] + 15
    history = logged_values(checkpoint.parent, "val/score")
    assert len(history) == 4 and scores["overall"] == pytest.approx(max(history), abs=0.01)


@pytest.mark.parametrize(
    ("option", "steps"),
    [
        ("max_epochs=2", 16),
        ("max_steps=7", 7),
        ("fast_dev_run=true", 1),
        ("limit_val_batches=0", 6),
    ],
)
def test_the_trainers_limits_set_the_last_stage(project, option, steps):
    folder = project.adapt(f"--trainer.{option}").parent
    saved = [
        torch.load(path, weights_only=True)["global_step"] for path in folder.glob("[bl]*.ckpt")
    ]
    assert max(saved) == steps and (folder / "best.ckpt").exists()


@pytest.mark.parametrize("method", ["dann", "adda", "wdgrl"])
def test_an_unsupervised_stage_ignores_the_targets_answers(project, tmp_path, method):
    scrambled = shutil.copytree(project.data / "mine", tmp_path / "scrambled")
    for split in ("train", "val"):
        rows, chance = generated.read_csv(scrambled / f"{split}.csv"), random.Random(0)
        rows = [[*row[:2], f"noise {chance.randrange(99)}"] for row in rows]
        generated.write_csv(scrambled / f"{split}.csv", rows)
    plain = project.adapt(method=method).parent
    other = project.adapt(f"--data.target={scrambled}", method=method).parent
    assert same_weights(weights(plain / "align.ckpt"), weights(other / "align.ckpt"))
    fusion = [weights(plain / name, "network.fusion") for name in ("source.ckpt", "align.ckpt")]
    assert not same_weights(*fusion)
    heads = [weights(plain / name, "network.classifiers") for name in ("source.ckpt", "align.ckpt")]
    assert same_weights(*heads) == (method == "adda")


def test_missing_datasets_are_all_named_with_their_addresses(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    message = error_of("fit", config("da_vizwiz"))
    for part in (
        "--data.source",
        "v2_Questions_Train_mscoco.zip",
        "val2014.zip",
        "Annotations.zip",
    ):
        assert part in message
    assert str(tmp_path / "data" / "vizwiz") in message and not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--model.lambda_jj=1", "In `model`: Option 'lambda_jj' is not accepted"),
        ("--model.schedule.decay=fast", "In `model.schedule.decay`"),
        ("--model=Supervized", "`model` has no class Supervized"),
        ("--trainer.callbacks=my_code.Log", "no module my_code. Add its folder to PYTHONPATH"),
        ("--trainer.strategy=dpp", "In `trainer`"),
        ("--trainer.max_epochs=0", "would train nothing"),
        ("--seed_everything=-1", "seed_everything is -1"),
        ("--model.lambda_j=-1", "lambda_j is -1"),
        ("--data.fraction=0", "data.fraction"),
        ("--data.target=nowhere", "nowhere is not a folder"),
        ("--data.word_vectors=absent.txt", "no file absent.txt"),
        ("--config=absent.yaml", "no config absent.yaml"),
        ("--model.start_from=absent.ckpt", "no checkpoint"),
        ("--model.schedule.learning_rate=1e30", "stopped being finite"),
    ],
)
def test_a_wrong_setting_gets_one_error(project, option, message):
    error = error_of("fit", *project.adaptation(option))
    assert message in error and len(error.splitlines()) <= 3


def test_a_config_without_its_folders_asks_for_them():
    assert "Give --data.source and --data.target." in error_of("fit", config("da_small"))


def test_ordinary_lightning_options_work_in_bf16(project):
    options = "precision=bf16-mixed", "gradient_clip_val=1", "val_check_interval=10", "max_steps=20"
    arguments = project.adaptation(*(f"--trainer.{option}" for option in options))
    checkpoint = run("fit", *arguments[1:], arguments[0], "--trainer.callbacks=ModelCheckpoint")
    assert len(logged_values(checkpoint.parent, "val/score")) == 2


def test_the_source_never_trains_on_the_targets_test_questions(project, tmp_path):
    source = shutil.copytree(project.data / "mine", tmp_path / "source")
    leaked = [[*row[:2], "leak"] for row in generated.read_csv(source / "test.csv")]
    generated.write_csv(source / "train.csv", [*generated.read_csv(source / "train.csv"), *leaked])
    (source / "test.csv").unlink()
    checkpoint = project.adapt(f"--data.source={source}")
    for path in (checkpoint, checkpoint.with_name("source.ckpt")):
        assert all("leak" not in answers for answers in Checkpoint(path).schema.answers.values())


@pytest.mark.parametrize(
    ("layout", "name"), [("VQAv2", "vqa"), ("VizWiz", "vizwiz"), ("Folder", "mine")]
)
def test_each_layout_has_a_datamodule(project, layout, name):
    data = f"--data=datamodules.{layout}DataModule", f"--data.root={project.data / name}"
    checkpoint = run("fit", *data, "--model=lightning_modules.Supervised", *project.tiny())
    assert run("test", "--ckpt_path", checkpoint)["rule"] == name.replace("mine", "plain")


def test_a_missing_image_is_named_with_its_line(project, tmp_path):
    folder = shutil.copytree(project.data / "mine", tmp_path / "mine")
    (folder / "images" / "train1.jpg").unlink()
    message = error_of("fit", *project.adaptation(f"--data.target={folder}"))
    assert "images/train1.jpg" in message and "train.csv, line 5" in message


def test_a_given_store_replaces_the_images_if_its_backbone_fits(project, adapted, tmp_path):
    for table in (project.data / "mine").glob("*.csv"):
        shutil.copy(table, tmp_path)

    def target(backbone):
        store, images = tmp_path / f"{backbone.name}.h5", project.data / "mine" / "images"
        run(
            "extract",
            "--images",
            images,
            "--output",
            store,
            "--backbone",
            backbone,
            "--windows",
            1,
            2,
        )
        return f"--data.target={tmp_path}", f"--data.target.features={store}"

    fitting = target(project.backbone)
    scores = run("test", "--ckpt_path", adapted, *fitting)
    assert scores["overall"] == run("test", "--ckpt_path", adapted)["overall"]
    foreign = target(generated.write_resnet(tmp_path / "other", seed=1))
    assert "other.h5 has features from" in error_of("test", "--ckpt_path", adapted, *foreign)
    assert "other.h5 has features from" in error_of("fit", *project.adaptation(*foreign))


def test_the_modules_work_with_a_plain_trainer(project, tmp_path):
    data = FolderDataModule(
        project.data / "mine", backbone=str(project.backbone), word_vectors=None
    )
    model = Supervised(network=Architecture(8, 8, 8, 8, 8), schedule=Schedule(epochs=3))
    trainer = Trainer(accelerator="cpu", max_epochs=2, default_root_dir=tmp_path, logger=False)
    trainer.fit(model, data)
    assert trainer.global_step == 2
    assert (
        run("test", "--ckpt_path", trainer.checkpoint_callback.best_model_path)["questions"] == 33
    )


def test_the_demo_beats_the_constant_answer_and_says_its_data_is_generated(
    project, tmp_path, capsys
):
    run("demo", "--output", tmp_path, "--backbone", project.backbone)
    lines = capsys.readouterr().out.splitlines()
    score, constant = (float(line.split(":")[1].split()[0]) for line in lines[3:5])
    assert "generated" in lines[0] and score > constant + 10
