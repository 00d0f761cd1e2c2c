"""Real samples of the published files. These tests skip without VQA_TRANSFER_DATA."""

import json
import os

import pytest

from benchmarks.official_sample import official_sample
from datamodules import Folder, QuestionDataModule, VisualGenome, VizWiz, VQAv2
from datamodules.tasks.corpus import Corpus
from lightning_modules import VQAScore
from tests import generated
from tests.helpers import config, read_json, run, run_process, weights
from tests.test_scoring import scored


@pytest.mark.parametrize("rule", ["vqa", "vizwiz"])
def test_the_score_equals_the_official_scripts_on_every_case(real_data, rule):
    cases = list(map(json.loads, (real_data / "scores" / f"{rule}.jsonl").read_text().splitlines()))
    metric = VQAScore(rule)
    ours = [metric([case["prediction"]], [case["answers"]]).item() for case in cases]
    assert len(ours) > 1900 and ours == pytest.approx([case["score"] for case in cases], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "layout", "counts"),
    [
        ("coco", Folder, (20248, 2665, 2844)),
        ("daquar", Folder, (5899, 896, 2765)),
        ("vizwiz", VizWiz, (20523, 4319, 8000)),
        ("vqa", VQAv2, (60000, 559)),
    ],
)
def test_each_dataset_is_recognised_and_read_whole(real_data, name, layout, counts):
    dataset = QuestionDataModule(real_data / name).dataset
    assert type(dataset) is layout
    splits = ("train", "val", "test")[: len(counts)]
    assert tuple(len(dataset.read(split)) for split in splits) == counts


def test_unanswerable_is_vizwizs_best_constant(real_data, tmp_path, capsys):
    records = VizWiz(real_data / "vizwiz").read("val")
    answer, score = VizWiz.rule.best_constant([record.answers for record in records])
    (file := tmp_path / "s.json").write_text(
        json.dumps([{"image": r.image, "answer": answer} for r in records])
    )
    assert (answer, round(100 * score, 2)) == ("unanswerable", 52.12)
    assert scored(capsys, real_data / "vizwiz" / "Annotations.zip", file)["overall"] == 52.12


def test_da_vizwiz_runs_at_the_papers_sizes_on_real_files(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    official_sample(real_data, tmp_path / "data")
    wide = generated.write_resnet(tmp_path / "wide", features=2048)  # Needs no download.
    local = f"--data.backbone={wide}", "--data.word_vectors=null", "--data.cache_dir=cache"
    brief = "--source_model.schedule.max_steps=1", "--trainer.max_steps=1"
    checkpoint = run("fit", config("da_vizwiz"), *local, *brief)
    assert weights(checkpoint)["network.fusion.visual.0.weight"].shape == (4096, 4096)
    assert run("test", "--ckpt_path", checkpoint)["questions"] == 13
    assert read_json(run("predict", "--ckpt_path", checkpoint))[0]["image"].startswith("VizWiz_val")
    for file in tmp_path.rglob("*.ckpt"):
        file.unlink()  # Two gigabytes


@pytest.mark.parametrize("version", ["v1.2", "v1.4"])
def test_visual_genome_releases(real_data, tmp_path, version):
    for folder in ("v1.2", version):
        for file in (real_data / "visual_genome" / folder).iterdir():
            (tmp_path / file.name).write_bytes(file.read_bytes())
    corpus = Corpus(VisualGenome(root=tmp_path), [], tmp_path / "cache")
    assert len(corpus.images) == 5 and len(corpus.blanks.answer) > 500
    assert corpus.words.synsets["car"] == "car.n.01" and "green" in corpus.words.attributes


def test_wordnets_groups(real_data, tmp_path):
    genome, wordnet = (
        real_data / "visual_genome" / "v1.2",
        {"NLTK_DATA": str(real_data / "nltk_data")},
    )
    options = "--visual_genome", genome, "--words", 99, "--cache_dir", tmp_path
    listing = run_process("tasks", *options, env=os.environ | wordnet)
    groups = dict(line.split(": ") for line in listing.splitlines())
    assert {"chair", "desk"} <= set(groups["furniture.n.01"].split(", "))
    assert {"green", "red"} <= set(groups["color.n.01"].split(", "))
