"""The text-tied model: its stages, added answers, calibration, abstaining and pictures."""

import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import transformers
from PIL import Image
from pytorch_lightning import Callback
from sklearn.calibration import calibration_curve

from datamodules import ClozeDataModule, DomainPair, InputError
from datamodules.scoring.reliability import calibration_error
from datamodules.text_models import QuestionEncoder, TextTower
from lightning_modules import Answerer
from lightning_modules.calibration import fit_confidence
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.study.looking import attention_map
from tests import generated
from tests.helpers import config, error_of, read_json, run, same_weights, short, weights

QUESTION = "What color is this?"


@pytest.fixture
def image(project):
    return project.data / "mine" / "images" / "test0.jpg"


def test_one_fit_trains_three_stages_in_one_answer_space(tied):
    stages = [Checkpoint(tied.with_name(f"{name}.ckpt")) for name in ("pretrain", "source", "best")]
    answers = [stage.schema.answers["answer"] for stage in stages]
    assert set(answers[0]) <= set(answers[1]) <= set(answers[2])
    rows = [
        s.network.candidates().vectors[a.index("red")] for s, a in zip(stages, answers, strict=True)
    ]
    assert torch.equal(rows[0], rows[1]) and torch.equal(rows[1], rows[2])
    # Counts come from the boxes alone, so the target has them as unseen candidates.
    assert not stages[2].network.candidates().seen[answers[2].index("7")]


def test_text_vectors_equal_the_models_own_whether_cached_or_not(project, tmp_path):
    texts = ["red", "a much longer phrase", "Red", "no"]
    folder = project.root / "siglip"
    pieces = transformers.AutoTokenizer.from_pretrained(folder)(
        ["red", "much longer phrase", "red", "no"],
        padding="max_length",
        max_length=16,
        truncation=True,
    )
    model = transformers.AutoModel.from_pretrained(folder).text_model
    expected = F.normalize(model(torch.tensor(pieces["input_ids"])).pooler_output).detach()
    TextTower(str(folder), tmp_path)(["no", "other"])
    for cache in (None, tmp_path, tmp_path):
        torch.testing.assert_close(
            TextTower(str(folder), cache)(texts).float(), expected, atol=0.03, rtol=0
        )
    encoder = QuestionEncoder(str(project.root / "bert"), tmp_path)
    assert torch.equal(*encoder(["What is it?", "what is it"]))


def test_a_batch_equals_one_question_at_a_time(project, tied):
    network = Checkpoint(tied).network
    data = DomainPair(
        project.data / "vqa",
        project.data / "mine",
        backbone=str(project.root / "siglip"),
        windows=[1, 2],
        word_vectors=str(project.root / "bert"),
    )
    examples = data.examples(data.tables.train, network.schema)
    alone = torch.cat([network(examples.batch(np.array([row]))) for row in range(9)])
    torch.testing.assert_close(network(examples.batch(np.arange(9))), alone, atol=1e-4, rtol=1e-4)


def test_questions_made_from_boxes_have_the_annotated_answers(project, tmp_path):
    root = shutil.copytree(project.data / "visual_genome", tmp_path / "regions")
    entries = read_json(root / "objects.json")
    for entry in entries:
        entry["objects"] *= 1 + entry["image_id"] % 3
    (root / "objects.json").write_text(json.dumps(entries))
    truth = Counter((f"{e['image_id']}.jpg", o["names"][0]) for e in entries for o in e["objects"])
    data = ClozeDataModule(
        ["green"], visual_genome=root, keep_evaluation_images=True, backbone=str(project.backbone)
    )
    schema = data.make_schema([])
    examples, kinds = data.examples(~data.is_validation, schema), Counter()
    assert "green" not in schema.answers["answer"]
    for step in range(300):
        batch = examples.batch(np.array([step % len(examples)]), (step,))
        words = [schema.words[token] for token in batch.text.tokens[0]]
        answer = schema.answers["answer"][batch.targets.answers.item()]
        [row] = np.flatnonzero((examples.store.grid_mean == batch.images.grid.numpy()).all(1))
        name = examples.store.names[row]
        assert name in data.training_images()
        kinds[words[0]] += 1
        if words[0] == "how":
            assert int(answer) == truth[name, words[2].removesuffix("s")]
        elif words[0] == "is":
            assert (answer == "yes") == ((name, words[3]) in truth)
        else:
            assert "what" in words and answer not in words
    assert min(kinds[word] for word in ("how", "is", "what")) > 10


def test_no_evaluated_image_of_either_domain_is_pretrained_on(project, tmp_path):
    mine = shutil.copytree(project.data / "mine", tmp_path / "mine")
    shutil.copy(mine / "images" / "test0.jpg", mine / "7.jpg")
    generated.write_csv(mine / "test.csv", [["7.jpg", QUESTION, "red"]])
    pair = DomainPair(project.data / "vqa", mine, visual_genome=project.data / "visual_genome")
    evaluated = {f"{int(name[-10:-4])}.jpg" for name in pair.source_only.evaluation_images()}
    assert "8.jpg" in pair.cloze.corpus.images
    assert evaluated and not {"7.jpg", *evaluated} & set(pair.cloze.corpus.images)


def test_regions_beside_the_source_are_found_and_without_any_the_stage_is_skipped(
    project, tmp_path
):
    source = shutil.copytree(project.data / "mine", tmp_path / "source")
    arguments = [
        config("da_custom"),
        f"--data.source={source}",
        f"--data.target={project.data / 'vizwiz'}",
    ]
    arguments += project.open_sizes("pretrain_model", "source_model")
    assert not run("fit", *arguments).with_name("pretrain.ckpt").exists()
    shutil.copytree(project.data / "visual_genome", source, dirs_exist_ok=True)
    assert run("fit", *arguments).with_name("pretrain.ckpt").exists()


def test_a_backbone_without_a_text_tower_gets_the_papers_network(project, image):
    checkpoint = run("fit", *project.open_adaptation(f"--data.backbone={project.backbone}"))
    assert Checkpoint(checkpoint).architecture.classifier == "mlp"
    asking = "ask", "--checkpoint", checkpoint, "--image", image, "--question", QUESTION
    assert "fixed list, which lacks okapi" in error_of(*asking, "--choices", "red", "okapi")


def test_a_resumed_run_equals_an_unbroken_one(project):
    arguments = project.open_adaptation("--model.replay=0.5", *short("model", 8))
    whole = run("fit", *arguments).with_name("last.ckpt")
    stop = f"--trainer.callbacks={__name__}.StopsHalfway"
    half = run("fit", *arguments, stop).with_name("last.ckpt")
    assert not same_weights(weights(half), weights(whole))
    run("fit", "--ckpt_path", half)
    assert same_weights(weights(half), weights(whole))


class StopsHalfway(Callback):
    def on_validation_end(self, trainer, module):
        trainer.should_stop = True


def test_an_added_answer_scores_as_a_candidate_from_training_would(tied, image):
    """Up to one prior for all images and questions, which calibration sets."""
    questions = [(image, QUESTION), (image.with_name("test1.jpg"), "Is it a square?")]
    model = Answerer(tied, answers=["okapi", "RED", "seven days"])
    assert model.model.answers[-2:] == ["okapi", "seven days"] and "RED" not in model.model.answers
    network = model.model.members[0].network
    expected = network.centred(TextTower(network.schema.features.backbone, None)(["okapi"]))
    torch.testing.assert_close(network.candidates().vectors[-2:-1], expected, atol=0.03, rtol=0)
    before, after = (m.ask_many(questions, top=1000) for m in (Answerer(tied), model))
    for old, new in zip(map(dict, before), map(dict, after), strict=True):
        assert new["okapi"] > 0 and sum(new.values()) <= 1.001
        assert new["red"] / new["yes"] == pytest.approx(old["red"] / old["yes"], rel=0.1)


def test_naming_an_unseen_candidate_makes_it_as_likely_as_a_new_word(tied):
    model = Answerer(tied, answers=["okapi", "7"]).model
    priors = dict(
        zip(model.answers, model.members[0].network.candidates().priors().tolist(), strict=True)
    )
    assert priors["7"] == pytest.approx(priors["okapi"]) and priors["7"] > priors["8"]


def test_answers_choices_and_abstaining_on_the_command_line(tied, image, tmp_path, capsys):
    def lines(*options):
        capsys.readouterr()
        run("ask", "--checkpoint", tied, "--image", image, "--question", QUESTION, *options)
        return [line.split(None, 1)[1] for line in capsys.readouterr().out.splitlines()]

    (words := tmp_path / "words.txt").write_bytes("\ufeffOkapi\r\n\r\n None \r\nRed\r\n".encode())
    assert "Okapi" in lines("--answers", words, "--top", 1000)
    assert sorted(lines("--choices", words)) == ["None", "Okapi", "Red"]
    assert sorted(lines("--choices", "red", "sky blue")) == ["red", "sky blue"]
    with pytest.raises(InputError, match="count as one answer"):
        lines("--choices", "two", "2")
    assert lines("--abstain_below", 1) == ["sure: no answer has a probability of 1.0."]

    table, best = image.parents[1] / "test.csv", Answerer(tied).ask(image, QUESTION)
    assert Answerer(tied, abstain_below=best[1].probability).ask(image, QUESTION) == best[:2]
    run("ask", "--checkpoint", tied, "--questions", table, "--abstain_below", 1)
    (silent := tmp_path / "silent.jsonl").write_text(capsys.readouterr().out)
    run("score", "--annotations", table, "--predictions", silent)
    assert json.loads(capsys.readouterr().out)["overall"] == 0


def test_another_question_encoder_is_refused(tied, image, tmp_path):
    other = generated.write_bert(tmp_path / "other", seed=1)
    assert "not the question encoder" in error_of(
        "test", "--ckpt_path", tied, f"--data.word_vectors={other}"
    )


def test_new_words_reach_the_model_through_answers_alone(project):
    options = '--data.held_out=["green"]', "--data.new_words=true", "--data.test_on=unseen"
    sizes = "--data.visual_genome.min_count=1", *project.open_sizes("pretrain_model")
    checkpoint = run("fit", config("open_oov"), *options, *sizes)
    for stage in (checkpoint, checkpoint.with_name("pretrain.ckpt")):
        assert all("green" not in answers for answers in Checkpoint(stage).schema.answers.values())
    words = checkpoint.with_name("new_words.txt")
    assert (
        run("test", "--ckpt_path", checkpoint)["ceiling"]
        < run("test", "--ckpt_path", checkpoint, "--answers", words)["ceiling"]
        == 100
    )


def test_unseen_candidates_get_the_share_that_is_expected(project):
    checkpoint = run("fit", *project.open_adaptation("--model.unseen_share=0.3"))
    network = Checkpoint(checkpoint).network
    rows = generated.read_csv(project.data / "mine" / "val.csv")
    model = Answerer(checkpoint)
    model.model.members[0].confidence = type(model.model.members[0].confidence)()
    unseen = {
        a
        for a, seen in zip(model.model.answers, network.candidates().seen, strict=True)
        if not seen
    }
    given = model.ask_many([(project.data / "mine" / row[0], row[1]) for row in rows], top=1000)
    assert np.mean([sum(p for a, p in one if a in unseen) for one in given]) == pytest.approx(
        0.3, abs=0.02
    )


def test_calibration_recovers_a_known_temperature_and_ceiling():
    chance = torch.Generator().manual_seed(0)
    logits = 4 * torch.randn(6000, 6, generator=chance)
    earned = torch.bernoulli(0.8 * (logits / 2).softmax(1).amax(1), generator=chance)
    assert fit_confidence(logits, earned) == pytest.approx((2, 0.8), rel=0.15)


def test_the_reported_calibration_follows_from_the_saved_answers(tied, tmp_path):
    scores = run("test", "--ckpt_path", tied, "--output", tmp_path)
    lines = list(map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()))
    claimed, earned = (np.array([line[key] for line in lines]) for key in ("probability", "score"))
    actual, predicted = calibration_curve(earned, claimed, n_bins=15)
    counts = np.histogram(claimed, 15, (0, 1))[0]
    expected = 100 * np.average(abs(actual - predicted), weights=counts[counts > 0])
    assert calibration_error(claimed, earned) == pytest.approx(expected, abs=0.01)
    assert scores["calibration_error"] == pytest.approx(expected, abs=0.05)
    curve = scores["accuracy_by_coverage"]
    assert (curve[0]["coverage"], curve[0]["accuracy"]) == (100, scores["overall"])
    assert curve[3]["coverage"] == round(100 * (claimed >= 0.3).mean(), 2)


@pytest.mark.parametrize("model", ["tied", "adapted"])
def test_a_plot_is_drawn_whatever_the_question_holds(request, model, image, tmp_path):
    asking = "ask", "--checkpoint", request.getfixturevalue(model), "--image", image, "--question"
    run(*asking, r"Is it $\frac{$ 何?", "--plot", tmp_path / "look.png")
    assert np.asarray(Image.open(tmp_path / "look.png")).std() > 10
    assert "name a new file" in error_of(*asking, "", "--plot", image)


def test_the_map_is_bright_where_the_weight_is():
    boxes = torch.tensor([[0, 0, 1, 1], [0.5, 0, 1, 0.25]])
    heat = attention_map(boxes, torch.tensor([0.2, 0.8]))
    assert heat[:6, 12:].eq(1).all() and heat[6:].max() == heat[:, :12].max() < 0.05


def test_the_page_of_predictions_stands_alone_and_keeps_text_as_text(project, tmp_path):
    mine = shutil.copytree(project.data / "mine", tmp_path / "mine")
    odd = ["images/test0.jpg", "<script>alert(1)</script>", '"><b>new']
    generated.write_csv(mine / "test.csv", [*generated.read_csv(mine / "test.csv"), odd])
    checkpoint = project.adapt(f"--data.target={mine}", method="target_only")
    run("report", checkpoint.parent, "--output", tmp_path / "report")
    page = (tmp_path / "report" / "predictions.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and "<b>new" not in page
    assert re.findall(r'(?:src|href)="(.{5})', page) == ["data:"] * 11
    kinds = Counter(re.findall(r'<li class="([^"]*)"', page))
    assert kinds.total() == 34 and kinds["wrong unseen"] >= 1
    assert kinds["right"] == round(run("test", "--ckpt_path", checkpoint)["overall"] * 0.34)


def test_a_checkpoint_of_the_papers_network_can_start_the_last_stage(project, adapted):
    start = f"--model.start_from={adapted}", f"--data.backbone={project.backbone}"
    glove = f"--data.word_vectors={project.root / 'glove.txt'}"
    assert run("fit", *project.open_adaptation(*start, glove, "--model.network=null")).exists()
