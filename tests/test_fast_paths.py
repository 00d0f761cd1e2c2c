"""What is there for speed alone gives the plain results."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from lightning_utilities import apply_to_collection
from torch._subclasses import FakeTensorMode
from torch.nn.utils.rnn import pack_padded_sequence

from datamodules import DomainPair
from datamodules.features.store import FeatureStore
from datamodules.sampling import Epochs
from lightning_modules import MMD, Architecture, MultiModalAdaptation, adamax
from lightning_modules.networks import grounding, text_encoder
from lightning_modules.networks.layers import Standardiser
from lightning_modules.networks.packed_gru import pack
from tests.test_formats import FORMATS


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


def test_standardising_in_half_precision_is_as_exact_as_bfloat16_can_hold():
    features = (
        0.03 + 0.02 * torch.randn(500, 16, generator=torch.Generator().manual_seed(0))
    ).half()
    (standardiser := Standardiser(16)).fit(features.float())
    with torch.autocast("cpu", torch.bfloat16):
        fast = standardiser(features)
    torch.testing.assert_close(fast.float(), standardiser(features), atol=2e-3, rtol=5e-3)


def test_a_store_that_is_kept_on_a_device_gathers_the_same():
    store, rows = FeatureStore(FORMATS / "features_v1.h5"), np.array([1, 0, 1])
    mapped = store.gather(rows)
    store.keep_on(torch.device("cpu"))
    torch.testing.assert_close(store.gather(rows), mapped)


def test_grouping_by_image_does_not_bias_mmd():
    """Both domains are the same images. An image's rows are alike, as its v's are."""
    chance, images = torch.Generator().manual_seed(0), np.arange(8000) // 5
    features = torch.randn(1600, 24, generator=chance)[images] + 0.3 * torch.randn(
        8000, 24, generator=chance
    )

    def mean_mmd(together, size, shift):
        source, target = (Epochs(images, together, seed) for seed in (0, 1))
        pairs = ((source.rows(step, size), target.rows(step, size)) for step in range(15))
        return np.mean([float(MMD()(features[s], features[t] + shift)) for s, t in pairs])

    for shift in (0, 0.5):
        # The default grouping keeps the estimate between those of free batches of 512 and 128.
        free, grouped, small = (
            mean_mmd(1, 512, shift),
            mean_mmd(4, 512, shift),
            mean_mmd(1, 128, shift),
        )
        assert free - 0.002 < grouped < small + 0.002


@pytest.mark.parametrize("classifier", ["mlp", "text_tied"])
def test_a_step_never_reads_a_value_back(project, classifier, monkeypatch):
    """Fake tensors have no values, so whatever would make a GPU wait raises on them."""
    models = {"backbone": str(project.root / "siglip"), "word_vectors": str(project.root / "bert")}
    regions = project.data / "visual_genome"
    data = DomainPair(
        project.data / "vqa", project.data / "mine", visual_genome=regions, windows=[1, 2], **models
    )
    stage = MultiModalAdaptation(
        network=Architecture(8, 8, 8, 8, 8, classifier=classifier), replay=1
    )
    stage.attach(data)
    stage.steps = 1
    data.setup("fit")
    batch = next(iter(data.train_dataloader()))
    for module in (text_encoder, grounding):  # A GPU has its own GRU.
        monkeypatch.setattr(module, "last_states", lambda _, p: p.data[p.sorted_indices, :8])
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        terms = stage.all_terms(apply_to_collection(batch, torch.Tensor, mode.from_tensor))
        with pytest.raises(RuntimeError):
            terms["classification"][1].item()
    assert {"replay", "mmd_joint", "adversarial"} <= terms.keys()
