"""Files that a released version wrote must go on giving the same answers."""

from pathlib import Path

import numpy as np
import pytest
import torch

from datamodules.examples import QuestionExamples
from datamodules.features.store import FeatureStore
from datamodules.readers.dataset import Record
from datamodules.scoring.rules import PLAIN
from datamodules.table import Table
from lightning_modules.checkpoint import Checkpoint
from tests.helpers import read_json
from tests.test_import import drawn

FORMATS = Path(__file__).with_name("formats")


def logits_of(path, store):
    network, store = Checkpoint(path).network, FeatureStore(store)
    table = Table.of([Record(0, "test1.jpg", "What color is this zebra?")])
    batch = QuestionExamples(table, store, network.schema, "answer", PLAIN).batch(np.arange(1))
    if size := network.schema.question_encoder_size:
        batch = batch._replace(text=batch.text._replace(sentences=torch.eye(1, size)))
    return dict(zip(network.schema.answers["answer"], network(batch)[0].tolist(), strict=True))


@pytest.mark.parametrize(("name", "version"), [("adapted", 1), ("two_classifiers", 1), ("tied", 2)])
def test_a_released_checkpoint_and_store_give_their_recorded_logits(name, version):
    checkpoint, store = FORMATS / f"{name}_v{version}.ckpt", FORMATS / f"features_v{version}.h5"
    recorded = read_json(FORMATS / "logits.json")[checkpoint.name]
    assert logits_of(checkpoint, store) == pytest.approx(recorded, abs=1e-4)


def test_a_released_store_of_imported_features_opens_whole():
    store = FeatureStore(FORMATS / "imported_v2.h5")
    images = store.gather(store.rows_of(["COCO_val2014_000000000003.jpg", "2.jpg"]))
    assert images.present.tolist() == [[True], [False]]
    assert images.regions[0].tolist() == drawn([2, 0, 1])[3][0].astype(np.float16).tolist()
