"""test, predict, score and ask, on finished checkpoints."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from lightning_modules import Answerer
from lightning_modules.checkpoint import Checkpoint
from tests import generated
from tests.helpers import config, error_of, read_json, run
from tests.test_scoring import scored


def test_test_needs_a_checkpoint_and_nothing_else(project, adapted, tmp_path, monkeypatch):
    assert "--ckpt_path" in error_of("test", config("da_vizwiz"))
    assert "--ckpt_path" in error_of("predict")
    expected = run("test", "--ckpt_path", adapted)
    monkeypatch.chdir(tmp_path)
    assert run("test", "--ckpt_path", shutil.copy(adapted, "moved.ckpt")) == expected
    assert run("test", config("da_small"), "--ckpt_path", adapted) == expected
    assert (expected["split"], expected["questions"], expected["ceiling"]) == ("test", 33, 100)
    assert set(expected["by_answer_type"]) == {"other", "yes/no"}
    assert run("test", "--ckpt_path", adapted.with_name("source.ckpt"))["rule"] == "vqa"


def test_the_questions_that_chose_a_checkpoint_are_never_reported(project, adapted, tmp_path):
    folder = shutil.copytree(project.data / "mine", tmp_path / "mine")
    (folder / "test.csv").unlink()
    assert "was chosen on 30" in error_of("test", "--ckpt_path", adapted, f"--data.target={folder}")


def test_predict_score_and_ask_agree_with_test(project, adapted, capsys):
    table, overall = (
        project.data / "mine" / "test.csv",
        run("test", "--ckpt_path", adapted)["overall"],
    )
    submission = run("predict", "--ckpt_path", adapted)
    assert scored(capsys, table, submission)["overall"] == overall
    run("ask", "--checkpoint", adapted, "--questions", table)
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [[line["image"], line["question"]] for line in lines] == [
        r[:2] for r in generated.read_csv(table)
    ]
    for line, entry in zip(lines, read_json(submission), strict=True):
        rounded = {one["answer"]: one["probability"] for one in line["top"]}
        assert rounded[entry["answer"]] == pytest.approx(line["probability"], abs=0.005)


def test_official_submissions(project, capsys):
    checkpoint = run("fit", config("da_vizwiz"), *project.tiny("source_model"))
    scores, submission = (run(name, "--ckpt_path", checkpoint) for name in ("test", "predict"))
    assert list(read_json(submission)[0]) == ["image", "answer"]
    answers = project.data / "vizwiz" / "VQA_test.json"
    assert scored(capsys, answers, submission)["by_answer_type"] == scores["by_answer_type"]
    second = submission.with_name("submission_answerability.json")
    assert scored(capsys, answers, second)["answerability"] == scores["answerability"]

    entries = read_json(run("predict", "--ckpt_path", checkpoint.with_name("source.ckpt")))
    asked = read_json(project.data / "vqa" / "v2_OpenEnded_mscoco_test2015_questions.json")
    assert list(entries[0]) == ["question_id", "answer"]
    assert [e["question_id"] for e in entries] == [q["question_id"] for q in asked["questions"]]


def test_ask_needs_only_the_checkpoint_and_its_backbone(project, tmp_path, capsys):
    work = tmp_path / "work"
    target = shutil.copytree(project.data / "mine", work / "mine")
    backbone = shutil.copytree(project.backbone, work / "backbone")
    places = f"--data.target={target}", f"--data.backbone={backbone}", f"--data.cache_dir={work}"
    checkpoint = shutil.copy(project.adapt(*places), tmp_path)
    image = shutil.copy(target / "images" / "test0.jpg", tmp_path)
    shutil.rmtree(work)

    asking = "ask", "--checkpoint", checkpoint, "--image", image, "--question"
    assert "Cannot load the model" in error_of(*asking, "What?")
    other = generated.write_resnet(tmp_path / "other", seed=1)
    assert "has features from" in error_of(*asking, "What?", "--backbone", other)
    answerer = Answerer(checkpoint, backbone=str(project.backbone))
    for question in ("What color is this?", "", "null", "说: {[", "word " * 300):
        run(*asking, question, "--backbone", project.backbone, "--top", 3)
        printed = [line.split("  ") for line in capsys.readouterr().out.splitlines()]
        expected = answerer.ask(image, question, top=99)
        assert printed == [[f"{a.probability:.3f}", a.answer] for a in expected[:3]]
        ceiling = Checkpoint(checkpoint).facts["confidence"]["ceiling"]
        assert sum(a.probability for a in expected) == pytest.approx(ceiling, abs=1e-4)


def test_an_ensemble_in_test_predict_and_ask(project, adapted, capsys):
    other = project.adapt("--seed_everything=3", "--data.fraction=0.125")
    image, table = project.data / "mine/images/test0.jpg", project.data / "mine/test.csv"
    one, two, both = (
        dict(Answerer(*members).ask(image, "What color is this?", top=99))
        for members in ([adapted], [other], [adapted, other])
    )
    assert both == pytest.approx({a: (p + two.get(a, 0)) / 2 for a, p in one.items()}, abs=1e-6)
    scores, submission = (
        run(n, "--ckpt_path", adapted, "--ensemble", other) for n in ("test", "predict")
    )
    assert scored(capsys, table, submission)["overall"] == scores["overall"]
    run(
        "ask",
        "--checkpoint",
        adapted,
        "--ensemble",
        other,
        "--image",
        image,
        "--question",
        "What color is this?",
    )
    assert capsys.readouterr().out.startswith(f"{max(both.values()):.3f}")


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_cannot_run_code(adapted, tmp_path, monkeypatch):
    torch.save({"vqa_transfer": Trap(tmp_path / "ran")}, file := tmp_path / "trap.ckpt")
    assert "tensors and plain values" in error_of("test", "--ckpt_path", file)

    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    pair = {"class_path": "datamodules.DomainPair", "init_args": {"source": "planted.Thing"}}
    for data in ("planted.Thing", {"class_path": "planted.Thing"}, pair):
        content = torch.load(adapted, weights_only=True)
        content["vqa_transfer"]["config"]["data"] = data
        torch.save(content, file)
        assert "planted.Thing" in error_of("test", "--ckpt_path", file)
    assert not (tmp_path / "ran").exists()


def test_a_cut_or_foreign_checkpoint_gets_one_error(adapted, tmp_path):
    file = tmp_path / "file.ckpt"
    for content in (adapted.read_bytes()[:5000], b"", b"text"):
        file.write_bytes(content)
        assert "file.ckpt is damaged" in error_of("test", "--ckpt_path", file)
    torch.save({"state_dict": {}}, file)
    assert "not made by vqa-transfer" in error_of("test", "--ckpt_path", file)
