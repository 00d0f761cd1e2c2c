"""`cli.py check`, and what `test` says of images that a user's splits share."""

import json
import shutil

import pytest

from datamodules import QuestionDataModule
from tests.generated import read_csv, write_csv
from tests.helpers import config, error_of, run


@pytest.fixture
def mine(project, tmp_path):
    """Test shares two images with train, and one question on one of them."""
    root = shutil.copytree(project.data / "mine", tmp_path / "mine")
    train = read_csv(root / "train.csv")
    shared = [train[0], [train[3][0], "Is it new?", "never given"]]
    write_csv(root / "test.csv", [*read_csv(root / "test.csv"), *shared])
    return root


def test_counts_coverage_and_what_the_splits_share(mine):
    summary = run("check", mine)["dataset"]
    taught = {row[2] for row in read_csv(mine / "train.csv")}
    covered = sum(row[2] in taught for row in read_csv(mine / "test.csv")) / 35
    assert summary["splits"]["test"] == {
        "questions": 35,
        "images": 13,
        "answer_coverage": round(100 * covered, 2),
    }
    assert summary["shared"]["train and test"] == {"images": 2, "questions": 1}
    assert summary["shared"]["train and val"] == {"images": 0, "questions": 0}
    assert summary["training"]["questions"] == 119


def test_a_pair_takes_the_options_of_fit(project, mine):
    pair = f"--data.source={project.data / 'mine'}", f"--data.target={mine}"
    summary = run("check", config("da_custom"), *pair)
    assert summary["target_in_source"]["answers"] == summary["target"]["training"]["answers"]
    assert summary["target_in_source"]["image_names"] == 40


def test_faulty_images_are_listed_and_fail_the_command(mine, capsys):
    (mine / "images" / "val1.jpg").unlink()
    (mine / "images" / "test2.jpg").write_text("a web page")
    error = error_of("check", mine)
    assert "1 missing images: images/val1.jpg" in error and "test2.jpg is not an image" in error
    assert json.loads(capsys.readouterr().out)["dataset"]["missing_images"] == ["images/val1.jpg"]


def test_the_score_on_unshared_images_stands_beside_the_total(project, mine, tmp_path):
    checkpoint = project.adapt(f"--data.target={mine}", method="target_only")
    scores = run("test", "--ckpt_path", checkpoint)
    clean = run("test", "--ckpt_path", checkpoint, f"--data.target={project.data / 'mine'}")
    assert scores["unshared_images"] == {"overall": clean["overall"], "questions": 33}
    assert scores["questions"] == 35 and "unshared_images" not in clean


def test_one_table_trains_and_tests(project, mine):
    write_csv(table := mine / "everything.csv", read_csv(mine / "train.csv"))
    checkpoint = project.adapt(f"--data.target={table}", method="target_only")
    assert run("test", "--ckpt_path", checkpoint)["questions"] == 4 * 3


def test_a_table_named_test_is_scored_whole_and_a_csv_wins_over_its_workbook(adapted, mine):
    (mine / "test.xlsx").touch()
    for target in (mine, mine / "test.csv"):
        assert run("test", "--ckpt_path", adapted, f"--data.target={target}")["questions"] == 35


@pytest.mark.parametrize("answered", [True, False])
def test_a_shared_question_is_found_however_its_image_is_spelt(mine, answered):
    rows = [[i.removeprefix("images/"), q, a * answered] for i, q, a in read_csv(mine / "test.csv")]
    write_csv(mine / "test.csv", rows)
    summary = run("check", mine)["dataset"]
    assert summary["shared"]["train and test"] == {"images": 2, "questions": 1}
    assert sum(map(len, QuestionDataModule(mine).tables)) == (119 + 30 if answered else 119)


def test_the_checkpoint_knows_its_training_images_without_their_table(adapted, mine):
    scores = run("test", "--ckpt_path", adapted, f"--data.target={mine / 'test.csv'}")
    assert scores["unshared_images"]["questions"] == 33


def test_what_predict_writes_for_one_table_scores_as_test_does(project, mine, capsys):
    write_csv(table := mine / "everything.csv", read_csv(mine / "train.csv"))
    checkpoint = project.adapt(f"--data.target={table}", method="target_only")
    answers = run("predict", "--ckpt_path", checkpoint)
    capsys.readouterr()
    run("score", "--annotations", table, "--predictions", answers)
    scored = json.loads(capsys.readouterr().out)
    assert scored.items() <= run("test", "--ckpt_path", checkpoint).items()
