import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datamodules import QuestionDataModule
from datamodules.batches import Batch, Placement, Text
from datamodules.sampling import EvaluationBatches, TrainingBatches
from tests.generated import read_csv, write_csv


class Rows:
    def __init__(self, size):
        self.size, self.store_rows = size, np.arange(size) // 5
        self.store = SimpleNamespace(read_ahead=lambda rows: None)

    def __len__(self):
        return self.size

    def batch(self, rows, step=()):
        return Batch(None, None, Text(None, None), None, rows)


@given(st.integers(1, 40), st.integers(1, 12), st.integers(0, 5), st.integers(1, 4))
def test_every_epoch_holds_each_example_once(size, batch_size, seed, together):
    batches = TrainingBatches([Rows(size)], batch_size, seed, 0, 1, [together])
    stream = [row for step in range(2 * size) for row in batches[step].rows]
    assert sorted(stream[:size]) == sorted(stream[size : 2 * size]) == list(range(size))
    assert size < 12 or stream[:size] != stream[size : 2 * size]


def test_grouping_shares_images_and_favours_no_example():
    batches = TrainingBatches([Rows(100)], 20, 0, 0, 1, together=[3])
    firsts = np.array([batches[5 * epoch].rows for epoch in range(2000)])
    assert max(len(set(batch // 5)) for batch in firsts) <= 10
    assert np.bincount(firsts.ravel()) == pytest.approx([400] * 100, rel=0.2)


@given(st.integers(12, 40), st.sampled_from([2, 3]), st.integers(0, 50))
def test_the_ranks_batches_join_into_the_single_ranks(size, ranks, step):
    def share(rank, ranks):
        return TrainingBatches([Rows(size)], 12, 0, rank, ranks, [1])[step].rows.tolist()

    assert [row for rank in range(ranks) for row in share(rank, ranks)] == share(0, 1)


@given(st.integers(1, 30), st.integers(1, 4))
def test_evaluation_meets_each_example_once_on_any_number_of_ranks(size, ranks):
    loaders = [EvaluationBatches(Rows(size), np.arange(size), 4, r, ranks) for r in range(ranks)]
    assert len({len(loader) for loader in loaders}) == 1
    batches = [loader[n] for loader in loaders for n in range(len(loader))]
    met = [row for batch in batches if batch for row in batch.rows]
    assert sorted(met) == list(range(size))


@given(st.lists(st.integers(0, 5), min_size=1, max_size=20))
def test_each_question_has_a_place_of_its_own_on_its_image(rows):
    distinct, placement = Placement.of(np.array(rows))
    assert distinct[placement.image.numpy()].tolist() == rows
    assert len(set(zip(rows, placement.slot.tolist(), strict=True))) == len(rows)
    assert placement.slot.max() == placement.width - 1


def test_fractions_are_nested_by_image_and_seeded(project):
    def train(fraction, seed=0):
        return QuestionDataModule(project.data / "mine", fraction, seed).tables.train

    images = [set(train(fraction).image.used()) for fraction in (0.125, 0.25, 0.5, 1)]
    assert [len(names) for names in images] == [5, 10, 20, 40]
    assert images[0] < images[1] < images[2] < images[3]
    assert len(train(0.25)) == 30
    assert set(train(0.25, seed=1).image.used()) != images[1]


@pytest.fixture
def folder(project, tmp_path):
    return shutil.copytree(project.data / "mine", tmp_path / "mine")


def test_without_test_answers_val_is_reported_and_never_chooses(folder):
    write_csv(folder / "test.csv", [["images/test0.jpg", "What?"]], ["image", "question"])
    data = QuestionDataModule(folder)
    train, selection, reported = (set(t.image.used()) for t in (*data.tables, data.reported))
    assert data.reported_split == "val" and len(reported) == 10
    assert (len(train), len(selection)) == (36, 4) and len(train | selection | reported) == 50
    assert len(data.submitted) == 1


def test_an_evaluated_question_stays_out_of_training(folder):
    image, question, _ = read_csv(folder / "test.csv")[0]
    leaked = [f"./{image}", question.upper(), "leak"]
    write_csv(folder / "train.csv", [*read_csv(folder / "train.csv"), leaked])
    assert "leak" not in QuestionDataModule(folder).tables.train.answers.used()


def test_vocabularies_come_from_training_data_only(project, folder):
    for split in ("val", "test"):
        rows = read_csv(folder / f"{split}.csv")
        write_csv(folder / f"{split}.csv", [*rows, [rows[0][0], "Zebra?", "okapi"]])
    schema = QuestionDataModule(folder, backbone=str(project.backbone)).make_schema([])
    assert "zebra" not in schema.words and "okapi" not in schema.answers["answer"]
    assert "color" in schema.words and "red" in schema.answers["answer"]
