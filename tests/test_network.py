import numpy as np
import pytest
import torch
import torch.nn.functional as F

from datamodules.batches import Batch, Images, Placement, Targets, Text
from datamodules.features.spec import FeatureSpec
from datamodules.scoring.rules import PLAIN
from datamodules.vocabulary import Schema
from lightning_modules import Architecture
from lightning_modules.networks.ensemble import Confidence, Ensemble
from lightning_modules.networks.handover import take_all
from lightning_modules.networks.layers import Dropout
from lightning_modules.networks.variants import build_network

FEATURES = FeatureSpec("none", "0", [2], 64, region_size=10, grid_size=6)


def network(words="?abcdefg", answers="xyz"):
    schema = Schema(list(words), {"answer": list(answers)}, FEATURES, 24)
    return build_network(Architecture(8, 7, 12, 9, 5), schema, 4).eval()


@pytest.fixture
def batch():
    torch.manual_seed(0)
    present = torch.arange(4) < torch.tensor([[4], [2], [3]])
    regions = (torch.randn(3, 4, 10) * present[..., None]).half()
    images = Images(regions, torch.rand(3, 4, 4), present, torch.randn(3, 6).half())
    lengths = np.array([3, 1, 6, 2, 6, 4])
    tokens = torch.randint(1, 8, (6, 6)) * (torch.arange(6) < torch.tensor(lengths)[:, None])
    _, placement = Placement.of(np.array([2, 0, 2, 1, 2, 0]))
    return Batch(images, placement, Text(tokens, lengths), Targets.none(), np.arange(6))


def plain_logits(net, batch, row):
    """Section 3 for one question, with nothing packed, shared or padded."""
    image, words = batch.placement.image[row], batch.text.tokens[row, : batch.text.lengths[row]]
    question = net.text.gru(net.text.embedding(words))[0][-1]
    regions = batch.images.regions[image][batch.images.present[image]].float()
    joined = net.attention.keys(regions) * net.attention.queries(question)
    attended = (joined @ net.attention.weight).softmax(0) @ regions
    grid = net.grid.fuse(torch.cat([batch.images.grid[image].float(), question]))
    joint = net.fusion.visual(torch.cat([attended, grid])) * net.fusion.question(question)
    classifier = net.classifiers["answer"]
    return classifier.output(classifier.hidden(joint))


def test_the_fast_path_equals_one_question_at_a_time_and_so_do_its_gradients(batch):
    net = network()
    fast, plain = net(batch), torch.stack([plain_logits(net, batch, row) for row in range(6)])
    torch.testing.assert_close(fast, plain)
    gradients = [
        torch.autograd.grad(z.square().sum(), list(net.parameters())) for z in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_padding_of_words_and_regions_changes_nothing(batch):
    net, images = network(), batch.images
    junk = torch.randn(3, 5, 10).half()
    padded = batch._replace(
        text=batch.text._replace(tokens=F.pad(batch.text.tokens, (0, 9), value=5)),
        images=images._replace(
            regions=torch.cat([images.regions, junk], 1), present=F.pad(images.present, (0, 5))
        ),
    )
    torch.testing.assert_close(net(padded), net(batch))


def test_two_batches_encoded_together_equal_each_alone(batch):
    net = network()
    other = batch._replace(text=Text(batch.text.tokens.flip(0)[:, :1], np.ones(6, np.int64)))
    torch.testing.assert_close(net.encode(batch, other), net.encode(batch) + net.encode(other))


def test_bf16_stays_close_to_float32(batch):
    net = network()
    with torch.autocast("cpu", torch.bfloat16):
        rounded = net(batch)
    torch.testing.assert_close(rounded.float(), net(batch), atol=0.08, rtol=0)


def test_handover_follows_words_and_answers_by_their_strings(batch):
    old, new = network(), network("?gfedcbanew", "zwx")
    take_all(new, old)
    reordered = torch.where(batch.text.tokens > 0, 8 - batch.text.tokens, 0)
    logits = new(batch._replace(text=batch.text._replace(tokens=reordered)))
    torch.testing.assert_close(logits[:, [2, 0]], old(batch)[:, [0, 2]])


def test_an_ensemble_averages_probabilities_over_different_vocabularies(batch):
    first, second = network(), network("?gfedcba", "zw")
    ensemble = Ensemble([(first, Confidence()), (second, Confidence())], PLAIN.identity)
    assert ensemble.answers == list("xyzw")
    ids = torch.tensor([ensemble.schema.words.index(word) for word in first.schema.words])
    together = ensemble(batch._replace(text=batch.text._replace(tokens=ids[batch.text.tokens])))
    reordered = batch.text._replace(tokens=(8 - batch.text.tokens) % 8)
    one, two = first(batch).softmax(1), second(batch._replace(text=reordered)).softmax(1)
    torch.testing.assert_close(together, (F.pad(one, (0, 1)) + F.pad(two, (2, 0))) / 2)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = Dropout(rate)(torch.ones(333, 301))
    assert (dropped == 0).float().mean().item() == pytest.approx(rate, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
