"""The out-of-vocabulary splits, and transfer with a frozen classifier."""

import json
import shutil
from statistics import fmean

import numpy as np
import pytest
import torch

from datamodules import OOVDataModule, VisualGenome
from lightning_modules.checkpoint import Checkpoint
from tests.helpers import config, error_of, run, same_weights, weights


def oov(project, dataset="vqa", **options):
    genome = VisualGenome(root=project.data / "visual_genome", min_group=2)
    settings = {"backbone": str(project.backbone), "windows": [1, 2], "word_vectors": None}
    return OOVDataModule(project.data / dataset, genome, **settings, **options)


@pytest.mark.parametrize("dataset", ["vqa", "mine"])
@pytest.mark.parametrize("protocol", ["separate_images", "authors"])
@pytest.mark.parametrize("test_on", ["unseen", "mixed"])
def test_no_held_out_answer_reaches_a_training_or_validation_target(
    project, dataset, protocol, test_on
):
    data = oov(project, dataset, protocol=protocol, test_on=test_on)
    held, schema = set(data.held_out_words), data.make_schema([])
    answers = np.array(schema.answers["answer"])
    assert held and held < set(answers)
    for table in data.tables:
        targets = data.examples(table, schema).batch(np.arange(len(table))).targets
        rewarded = set(answers[targets.answers[targets.scores > 0].numpy()])
        assert rewarded and not held & (rewarded | set(table.answers.used()))
    marked = [bool(held.intersection(row)) for row in data.reported.answers.rows()]
    assert any(marked) and all(marked) == (test_on == "unseen")


def test_the_draws_hold_each_word_out_exactly_once_and_follow_the_seed(project):
    draws = [oov(project, draw=draw).held_out_words for draw in range(4)]
    assert sorted(word for words in draws for word in words) == sorted(
        oov(project).regions.corpus.words.all
    )
    assert draws[0] == oov(project).held_out_words != oov(project, split_seed=1).held_out_words


def test_the_authors_split_has_their_proportions(project):
    options = {"protocol": "authors", "held_out": ["green", "triangle"]}
    plain, mixed = oov(project, **options), oov(project, test_on="mixed", **options)
    pool = plain.table("train", "val").answers.rows()
    marked = sum(bool({"green", "triangle"}.intersection(row)) for row in pool)
    train, tested = int(0.9 * (len(pool) - marked)), int(0.8 * marked)
    assert [len(table) for table in plain.tables] == [train, len(pool) - marked - train]
    assert (len(mixed.tables.train), len(mixed.reported)) == (
        train - tested // 2,
        tested + tested // 2,
    )
    assert not set(mixed.reported.number) & {n for table in mixed.tables for n in table.number}


@pytest.fixture(scope="module")
def transferred(project):
    faster = [f"--{stage}.schedule.learning_rate=0.01" for stage in ("pretrain_model", "model")]
    longer = "--pretrain_model.schedule.max_steps=80", "--pretrain_model.schedule.min_steps=80"
    decay = "--model.schedule.weight_decay=0.5", f"--data.dataset={project.data / 'mine'}"
    return project.transfer(
        *faster, *longer, *decay, "--trainer.max_steps=60", "--data.test_on=mixed"
    )


def test_theta_is_bit_identical_after_transfer_with_weight_decay(transferred):
    before = transferred.with_name("pretrain.ckpt")
    for after in (transferred, transferred.with_name("last.ckpt")):
        for part in ("network.fusion", "network.classifiers", "network.standardiser"):
            assert same_weights(weights(before, part), weights(after, part))
        for part in ("network.text.gru", "network.attention"):
            assert not same_weights(weights(before, part), weights(after, part))


def test_unseen_words_are_answered_and_the_report_adds_up(transferred, tmp_path):
    scores = run("test", "--ckpt_path", transferred, "--output", tmp_path)
    lines = list(map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()))

    def mean(keep):
        return pytest.approx(
            100 * fmean(n["score"] for n in lines if keep(set(n["answers"]))), abs=0.01
        )

    assert scores["unseen"] > 0 and scores["total"] == scores["overall"]
    assert scores["seen"] == mean(lambda given: not given & {"green", "triangle"})
    assert scores["object"] == scores["by_answer"]["triangle"]["score"] == mean({"triangle"}.__eq__)
    assert scores["attribute"] == scores["by_answer"]["green"]["score"] == mean({"green"}.__eq__)
    seen, unseen = scores["seen"], scores["unseen"]
    assert scores["harmonic_mean"] == pytest.approx(2 * seen * unseen / (seen + unseen), abs=0.01)
    assert (transferred.parent / "held_out.txt").read_text() == "green\ntriangle\n"


def test_a_saved_list_of_words_gives_the_same_split(project, transferred):
    again = oov(project, held_out=transferred.with_name("held_out.txt"), draw=2)
    assert again.held_out_words == ["green", "triangle"]
    assert "okapi" in error_of("fit", *project.transferring('--data.held_out=["okapi"]'))


def test_both_classifiers_are_connected_and_only_one_learns(project):
    checkpoint = project.transfer("--model.schedule.weight_decay=0.5", base="transfer_mixed")
    pretrained = checkpoint.with_name("pretrain.ckpt")
    before, network = Checkpoint(pretrained).network, Checkpoint(checkpoint).network
    assert same_weights(network.fusion.state_dict(), before.fusion.state_dict())
    theta = before.classifiers["answer"].state_dict()
    assert same_weights(network.classifiers["frozen"].state_dict(), theta)
    assert not same_weights(network.tuned_fusion.state_dict(), before.fusion.state_dict())
    assert {"yes", "green"} < set(network.schema.answers["answer"])

    data = oov(project)
    batch = data.examples(data.tables.train, network.schema).batch(np.arange(8))
    parts = network.fusion, network.tuned_fusion, *network.classifiers.values()
    parameters = [p for part in parts for p in part.parameters()]
    assert all(g.any() for g in torch.autograd.grad(network(batch).square().sum(), parameters))


def test_unseen_answers_get_no_gradient_except_in_the_standard_model(project):
    def row_moved(**options):
        lengths = (f"--trainer.max_steps={steps}" for steps in (1, 4))
        networks = [
            Checkpoint(project.transfer(n, **options).with_name("last.ckpt")).network
            for n in lengths
        ]
        rows = [networks[0].schema.answers["answer"].index(word) for word in ("green", "red")]
        first, later = (network.classifiers["answer"].output.weight[rows] for network in networks)
        return (first != later).any(1).tolist()

    assert row_moved(base="transfer_mixed") == [False, True]
    assert row_moved(overlay="baselines/standard") == [True, True]


def test_a_transferred_model_answers_with_its_pretraining_deleted(project, tmp_path, capsys):
    arguments = config("pretrain_vg"), "--data.visual_genome.min_group=2", *project.tiny(grid=0)
    pretrained = run("fit", *arguments, f"--trainer.default_root_dir={tmp_path}")
    assert "Transfer it first" in error_of("test", "--ckpt_path", pretrained)
    checkpoint = project.transfer(f"--model.start_from={pretrained}")
    shutil.rmtree(pretrained.parent)
    image = project.data / "mine" / "images" / "test0.jpg"
    run("ask", "--checkpoint", checkpoint, "--image", image, "--question", "Color?", "--top", 7)
    assert "green" in capsys.readouterr().out
    assert run("test", "--ckpt_path", checkpoint)["seen"] is None

    leaky = run("fit", *arguments, "--data.keep_evaluation_images=true")
    message = error_of("fit", *project.transferring(f"--model.start_from={leaky}"))
    assert "was pretrained on test images" in message


def test_a_transfer_can_start_from_another(project, transferred):
    frozen_still = "--model.schedule.learning_rate=1e-30", f"--data.dataset={project.data / 'mine'}"
    again = project.transfer(f"--model.start_from={transferred}", *frozen_still)
    torch.testing.assert_close(weights(again), weights(transferred))


def test_tasks_lists_each_groups_nearest_questions(project, transferred, capsys):
    table = project.data / "mine" / "val.csv"
    run("tasks", "--checkpoint", transferred, "--group", "colour", "--questions", table, "--top", 2)
    heading, *questions = capsys.readouterr().out.splitlines()
    assert heading == "colour.n.01: blue, green, red, yellow" and len(set(questions)) == 2
    assert all(question.strip() in table.read_text() for question in questions)
    run("tasks", "--checkpoint", transferred)
    assert "    Okay, what" in capsys.readouterr().out


def test_tasks_ranks_questions_by_torchs_gru_on_each_alone(transferred, tmp_path, capsys):
    model = Checkpoint(transferred)
    words, text, tasks = model.schema.words, model.network.text, model.facts["tasks"]
    asked = np.random.default_rng(0).integers(1, len(words), (12, 5))
    questions = {
        " ".join(words[n] for n in ids[: 2 + row % 4]): ids[: 2 + row % 4]
        for row, ids in enumerate(asked)
    }
    (table := tmp_path / "asked.csv").write_text(
        "image,question\n" + "".join(f"a.jpg,{q}\n" for q in questions)
    )
    run(
        "tasks", "--checkpoint", transferred, "--group", "colour", "--questions", table, "--top", 12
    )
    colour = tasks["features"][list(tasks["groups"]).index("colour.n.01")]

    def nearness(question):
        return (text.gru(text.embedding(torch.tensor(questions[question])))[1][0] @ colour).item()

    listed = [line.strip() for line in capsys.readouterr().out.splitlines()[1:]]
    assert listed == sorted(questions, key=nearness, reverse=True)
