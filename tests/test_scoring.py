import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, f1_score

from datamodules.examples import AnswerIds
from datamodules.scoring.normalise import normalise
from datamodules.scoring.rules import PLAIN, RULES, consensus
from datamodules.scoring.summary import answerability
from datamodules.table import Strings
from lightning_modules import VQAScore
from tests.helpers import error_of, read_json, run


@pytest.mark.parametrize(
    ("prediction", "answer", "votes", "vqa", "vizwiz", "plain"),
    [
        ("cat", "cat", 1, 30, 30, 30),
        ("cat", "cat", 3, 90, 90, 90),
        ("Yes", "yes", 10, 0, 100, 100),
        ("Yes", "yes", 9, 100, 100, 100),
        ("two", "2", 10, 0, 100, 100),
        ("none", "none", 4, 100, 0, 100),
        ("t-shirt", "t-shirt", 10, 100, 0, 100),
        ("dont know", "don't know", 4, 100, 0, 100),
        ("dont know", "don’t know", 4, 0, 100, 100),
        ("men 's", "men's", 4, 0, 0, 0),
        ("red,blue", "red blue", 4, 100, 100, 100),
        ("the", "a", 4, 100, 0, 100),
    ],
)
def test_the_evaluators_quirks(prediction, answer, votes, vqa, vizwiz, plain):
    answers = [answer] * votes + ["x"] * (10 - votes)
    scores = [VQAScore(rule)([prediction], [answers]).item() for rule in RULES]
    assert scores == pytest.approx([vqa, vizwiz, plain])


def test_under_four_answers_any_match_scores_one():
    assert PLAIN.score("Two", ["3", "2", "4"]) == 1
    assert PLAIN.score("Two", ["3", "2", "4", "5"]) == pytest.approx(0.25)


@given(st.lists(st.booleans(), min_size=4, max_size=12))
def test_consensus_equals_leaving_each_annotator_out(matches):
    others = [sum(matches) - own for own in matches]
    expected = np.mean([min(count / 3, 1) for count in others])
    assert consensus(sum(matches), len(matches)) == pytest.approx(expected)


@given(
    st.lists(st.text("bcdxyzé", min_size=1, max_size=5), min_size=1, max_size=4),
    st.sampled_from([" ", "  ", ", ", "-", "/", " the ", " A ", "\t"]),
    st.sampled_from(["", ".", "?", "! "]),
    st.sampled_from([str, str.upper, str.title]),
)
def test_normalising_leaves_the_words_alone_and_drops_the_rest(words, gap, end, case):
    assert normalise(case(gap.join(words)) + end) == " ".join(words)


WORDS = st.sampled_from(["yes", "Yes", "two", "2", "t-shirt", "t shirt", "none", "0", "a cat"])
QUESTIONS = st.lists(st.lists(WORDS, min_size=1, max_size=10), min_size=1, max_size=6)


@given(QUESTIONS, st.lists(WORDS, min_size=1, max_size=3), st.sampled_from(list(RULES.values())))
def test_ceiling_and_best_constant_equal_trying_every_answer(questions, candidates, rule):
    best = [max(rule.score(c, answers) for c in candidates) for answers in questions]
    assert rule.ceiling(candidates, questions) == pytest.approx(best)
    means = {a: np.mean([rule.score(a, q) for q in questions]) for a in set().union(*questions)}
    answer, score = rule.best_constant(questions)
    assert score == pytest.approx(max(means.values())) == means[answer]


@given(QUESTIONS)
def test_a_training_target_is_what_the_answer_would_score(questions):
    classes = ["yes", "2", "T-shirt"]
    targets = AnswerIds(Strings.of(questions), classes, PLAIN)[np.arange(len(questions))]
    for row, answers in enumerate(questions):
        got = [targets.scores[row][targets.answers[row] == n].sum().item() for n in range(3)]
        assert got == pytest.approx([PLAIN.score(c, answers) for c in classes])


@given(st.lists(st.tuples(st.integers(0, 1), st.sampled_from([0, 0.2, 0.5, 0.7, 1])), max_size=20))
def test_answerability_equals_scikit_learn(pairs):
    truth, confidence = np.array([(0, 0.4), *pairs]).T
    assert answerability(truth.tolist(), confidence.tolist()) == pytest.approx(
        {
            "average_precision": 100 * average_precision_score(1 - truth, 1 - confidence),
            "f1": 100 * f1_score(1 - truth, 1 - confidence > 0.5),
        },
        abs=0.006,
    )


def scored(capsys, annotations, predictions):
    capsys.readouterr()
    run("score", "--annotations", annotations, "--predictions", predictions)
    return json.loads(capsys.readouterr().out)


def test_score_reads_a_zip_and_demands_each_question_once(project, tmp_path, capsys):
    source = project.data / "vqa" / "v2_mscoco_val2014_annotations.json"
    with zipfile.ZipFile(annotations := tmp_path / "val.zip", "w") as archive:
        archive.write(source, source.name)
    entries = [
        {"question_id": a["question_id"], "answer": a["multiple_choice_answer"]}
        | ({"answer": "wrong"} if a["answer_type"] == "number" else {})
        for a in reversed(read_json(source)["annotations"])
    ]
    (file := tmp_path / "mine.json").write_text(json.dumps(entries))
    result = scored(capsys, annotations, file)
    assert result["overall"] == 75
    assert result["by_answer_type"] == {"number": 0, "other": 100, "yes/no": 100}

    arguments = "score", "--annotations", annotations, "--predictions", file
    for faulty, message in (
        (entries[1:], f"no prediction for {entries[0]['question_id']}"),
        (entries + entries[:1], "repeated or unknown"),
        ([{"answer": "yes"}], "prediction 1: give it a valid question_id"),
        ([entry | {"answer": ["yes"]} for entry in entries], "needs a valid `answer`"),
    ):
        file.write_text(json.dumps(faulty))
        assert message in error_of(*arguments)
