"""What is there for speed alone gives the plain results."""

import copy
import tempfile

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils.rnn import pack_padded_sequence
from torch.overrides import TorchFunctionMode

from datamodules import DomainPair
from datamodules.batches import Text
from datamodules.devices import ResidentRuns
from datamodules.hardware import best_device
from datamodules.mapped import RunReader
from datamodules.sampling import Epochs
from lightning_modules import MMD, Architecture, MultiModalAdaptation, adamax
from lightning_modules.networks import layers
from lightning_modules.networks.packed_gru import Tree, pack
from lightning_modules.networks.text_encoder import TextEncoder


def test_adamax_in_parts_is_torchs_and_takes_over_its_state(monkeypatch):
    monkeypatch.setattr(adamax, "PART", 7)
    torch.manual_seed(0)
    ours = torch.nn.Linear(5, 9)
    theirs = copy.deepcopy(ours)
    partwise = adamax.PartwiseAdamax(ours.parameters(), 0.1, weight_decay=0.01)
    plain = torch.optim.Adamax(theirs.parameters(), 0.1, weight_decay=0.01)
    for step, inputs in enumerate(torch.randn(6, 4, 5)):
        for model, optimiser in ((ours, partwise), (theirs, plain)):
            optimiser.zero_grad()
            model(inputs).square().sum().backward()
            optimiser.step()
        if step == 2:
            partwise.load_state_dict(copy.deepcopy(plain.state_dict()))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@given(st.lists(st.integers(1, 6), min_size=1, max_size=8))
def test_packing_is_torchs(lengths):
    values, gru = torch.randn(len(lengths), 7, 3), torch.nn.GRU(3, 2)
    theirs = pack_padded_sequence(values, lengths, batch_first=True, enforce_sorted=False)
    torch.testing.assert_close(gru(pack(values, np.array(lengths)))[1], gru(theirs)[1])


def test_standardising_in_parts_gives_mean_0_and_variance_1(monkeypatch):
    monkeypatch.setattr(layers, "CACHED_VALUES", 100)
    features = (torch.arange(16) + 0.5 * torch.randn(503, 16)).half()
    (standardiser := layers.Standardiser(16)).fit(features.float())
    centred = features.float() - features.float().mean(0)
    torch.testing.assert_close(
        standardiser(features), centred / centred.std(correction=0), atol=1e-4, rtol=0
    )


@given(
    st.lists(st.integers(0, 3), min_size=4, max_size=4),
    st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=3), min_size=1, max_size=4),
)
def test_runs_that_are_kept_on_a_device_are_those_of_the_file(counts, batches):
    counts = np.array(counts)
    starts, values = counts.cumsum() - counts, np.arange(1, 27, dtype=np.float16).reshape(13, 2)
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(values.tobytes())
        reader = RunReader(file, np.memmap(file, values.dtype, "r", 0, values.shape))
    kept = ResidentRuns(reader, best_device())
    for runs in batches:
        width = max(counts[runs].max(), 1)
        found = kept.padded(starts[runs], counts[runs], width).cpu().numpy()
        for run, start, count in zip(found, starts[runs], counts[runs], strict=True):
            np.testing.assert_array_equal(run[:count], values[start : start + count])
            assert not run[count:].any()


def test_grouping_by_image_does_not_bias_mmd():
    """Both domains are the same images. An image's rows are alike, as its v's are."""
    chance, images = torch.Generator().manual_seed(0), np.arange(8000) // 5
    features = torch.randn(1600, 24, generator=chance)[images] + 0.3 * torch.randn(
        8000, 24, generator=chance
    )

    def mean_mmd(together, shift, told):
        source, target = (Epochs(images, together, seed) for seed in (0, 1))
        found = []
        for step in range(200):
            rows = source.rows(step, 128), target.rows(step, 128)
            groups = [torch.from_numpy(images[one]) if told else None for one in rows]
            found.append(float(MMD()(features[rows[0]], features[rows[1]] + shift, groups)))
        return np.mean(found)

    for shift in (0, 0.5):
        free = mean_mmd(1, shift, told=False)
        assert mean_mmd(4, shift, told=True) == pytest.approx(free, abs=0.002)
        assert mean_mmd(4, shift, told=False) > free + 0.01


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=5), min_size=1, max_size=12))
def test_shared_openings_give_the_states_and_gradients_of_torchs_gru(texts):
    torch.manual_seed(0)
    encoder, weights = TextEncoder(3, 4, 5, dropout=0), torch.randn(len(texts), 5)
    padded = np.array([text + [0] * (5 - len(text)) for text in texts])
    text = Text.of(padded, np.array(list(map(len, texts))))._replace(shared=True)
    alone = torch.cat([encoder.gru(encoder.embedding(torch.tensor(one)))[1] for one in texts])
    ours, theirs = (
        (states, torch.autograd.grad((states * weights).sum(), list(encoder.parameters())))
        for states in (encoder(text), alone)
    )
    torch.testing.assert_close(ours, theirs)
    openings = {tuple(one[: end + 1]) for one in texts for end in range(len(one))}
    assert sum(Tree.of_openings(padded, text.lengths)[1].sizes) == len(openings)


def test_a_pair_can_group_its_source_alone(project):
    settings = {"backbone": str(project.root / "siglip"), "windows": [1, 2], "word_vectors": None}
    data = DomainPair(project.data / "vqa", project.data / "mine", 3, batch_size=12, **settings)
    data.schema = data.make_schema([])
    data.setup("fit")
    source, target = next(iter(data.train_dataloader()))
    assert len(source.groups.unique()) <= 7
    assert target.groups is None


class NoReadingBack(TorchFunctionMode):
    """Fails on what would make a GPU wait. Integers that the host made itself are exempt."""

    READS = (
        "item",
        "tolist",
        "numpy",
        "cpu",
        "nonzero",
        "unique",
        "__bool__",
        "__float__",
        "__int__",
    )

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        assert name not in self.READS or args[0].dtype == torch.int64, name
        assert name not in ("median", "nanmedian") or len(args) > 1
        assert name != "__getitem__" or getattr(args[1], "dtype", None) != torch.bool
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("classifier", ["mlp", "text_tied"])
def test_a_step_never_reads_a_value_back(project, classifier):
    models = {"backbone": str(project.root / "siglip"), "word_vectors": str(project.root / "bert")}
    regions = project.data / "visual_genome"
    data = DomainPair(
        project.data / "vqa",
        project.data / "mine",
        2,
        visual_genome=regions,
        windows=[1, 2],
        **models,
    )
    stage = MultiModalAdaptation(
        network=Architecture(8, 8, 8, 8, 8, classifier=classifier), replay=1
    )
    stage.attach(data)
    stage.steps = 1
    data.setup("fit")
    batch = next(iter(data.train_dataloader()))
    with NoReadingBack():
        terms = stage.all_terms(batch)
        with pytest.raises(AssertionError):
            terms["classification"][1].item()
    assert {"replay", "mmd_joint", "adversarial"} <= terms.keys()
