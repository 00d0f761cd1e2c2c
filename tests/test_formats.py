"""Files that a released version wrote must go on giving the same answers."""

from pathlib import Path

import numpy as np
import pytest

from datamodules.examples import QuestionExamples
from datamodules.features.store import FeatureStore
from datamodules.readers.dataset import Record
from datamodules.scoring.rules import PLAIN
from datamodules.table import Table
from lightning_modules.checkpoint import Checkpoint
from tests.helpers import read_json

FORMATS = Path(__file__).with_name("formats")


def logits_of(path):
    network, store = Checkpoint(path).network, FeatureStore(FORMATS / "features_v1.h5")
    table = Table.of([Record(0, "test1.jpg", "What color is this zebra?")])
    batch = QuestionExamples(table, store, network.schema, "answer", PLAIN).batch(np.arange(1))
    return dict(zip(network.schema.answers["answer"], network(batch)[0].tolist(), strict=True))


@pytest.mark.parametrize("name", ["adapted_v1.ckpt", "two_classifiers_v1.ckpt"])
def test_a_released_checkpoint_and_store_give_their_recorded_logits(name):
    recorded = read_json(FORMATS / "logits.json")[name]
    assert logits_of(FORMATS / name) == pytest.approx(recorded, abs=1e-4)
