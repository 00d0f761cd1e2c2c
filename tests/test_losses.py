import itertools
import math
import statistics

import pytest
import torch
import torch.nn.functional as F

from datamodules.batches import Targets
from lightning_modules import (
    MMD,
    DomainConfusion,
    FlippedLabels,
    ReversedDiscriminator,
    Schedule,
    SoftLabels,
    WassersteinCritic,
)
from lightning_modules.losses.adversaries import domain_loss
from lightning_modules.losses.classification import binary_cross_entropy, cross_entropy, only


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def looped_mmd(source, target, widths=(1.0,), unbiased=False):
    def distance(x, y):
        return ((x.double() - y.double()) ** 2).sum()

    pairs = itertools.product([*source, *target], repeat=2)
    apart = [d for x, y in pairs if (d := distance(x, y).item()) > 0]
    median = statistics.median_low(apart) if apart else 1.0

    def mean_kernel(xs, ys, skip_own):
        values = [
            sum(torch.exp(-distance(x, y) / (median * w)) for w in widths) / len(widths)
            for i, x in enumerate(xs)
            for j, y in enumerate(ys)
            if not (skip_own and i == j)
        ]
        return sum(values) / len(values)

    within = mean_kernel(source, source, unbiased) + mean_kernel(target, target, unbiased)
    return within - 2 * mean_kernel(source, target, False)


@pytest.mark.parametrize("sizes", [(6, 6), (9, 4), (2, 7)])
@pytest.mark.parametrize("options", [{}, {"unbiased": True}, {"widths": (0.5, 1, 4)}])
def test_mmd_and_its_gradient_equal_a_double_loop(sizes, options):
    source, target = torch.randn(sizes[0], 5), torch.randn(sizes[1], 5) + 1
    inputs = source.requires_grad_(), target.requires_grad_()
    ours, expected = MMD(**options)(*inputs), looped_mmd(*inputs, **options)
    assert ours.item() == pytest.approx(expected.item(), abs=1e-5)
    torch.testing.assert_close(
        torch.autograd.grad(ours, inputs), torch.autograd.grad(expected, inputs)
    )


@pytest.mark.parametrize("distinct", [0, 1, 3])
def test_mmd_with_identical_rows(distinct):
    row = 50 * torch.rand(1, 300)
    source = row.repeat(8, 1).requires_grad_()
    target = torch.cat([row.repeat(5, 1), 50 * torch.rand(distinct, 300)])
    value = MMD()(source, target)
    assert value.item() == pytest.approx(looped_mmd(source, target).item(), abs=1e-5)
    assert torch.autograd.grad(value, source)[0].isfinite().all()


def test_mmd_has_a_gradient_at_the_papers_size_and_ignores_scale_and_autocast():
    source, target = torch.randn(128, 4096).relu(), (torch.randn(128, 4096) + 0.5).relu()
    value = MMD()(source.requires_grad_(), target)
    assert torch.autograd.grad(value, source)[0].norm() > 1e-4
    assert value > 3 * MMD()(source, torch.randn(128, 4096).relu())
    with torch.autocast("cpu", torch.bfloat16):
        assert MMD()(100 * source, 100 * target).item() == pytest.approx(value.item(), rel=1e-4)


@pytest.mark.parametrize(
    ("ramp", "progress", "factor"),
    [(False, 0.3, 1), (True, 0, 0), (True, 0.2, 2 / (1 + math.exp(-2)) - 1)],
)
def test_reversal_flips_the_encoders_gradient_and_not_the_discriminators(ramp, progress, factor):
    adversary = ReversedDiscriminator([7], ramp)
    adversary.build(5)
    source, target = torch.randn(4, 5, requires_grad=True), torch.randn(3, 5, requires_grad=True)
    judge = adversary.judge
    plain = -judge(source).sigmoid().log().mean() - (1 - judge(target).sigmoid()).log().mean()
    ours, inputs = adversary(source, target, progress), [source, target, *judge.parameters()]
    got, expected = (torch.autograd.grad(0.003 * loss, inputs) for loss in (ours, plain))
    torch.testing.assert_close(ours, plain)
    torch.testing.assert_close(got[:2], [-factor * gradient for gradient in expected[:2]])
    torch.testing.assert_close(got[2:], expected[2:])


@pytest.mark.parametrize("kind", [FlippedLabels, DomainConfusion, WassersteinCritic])
def test_an_alternating_judge_learns_and_the_encoder_moves_the_target_towards_the_source(kind):
    adversary = kind(hidden_sizes=[8], learning_rate=0.01)
    adversary.build(2)
    source, target = torch.randn(64, 2) + 2, (torch.randn(64, 2) - 2).requires_grad_()
    for _ in range(80):
        loss = adversary(source, target, 0.0)
    source_logits, target_logits = adversary.logits(source, target)
    assert source_logits.mean() > target_logits.mean() + 2
    loss.backward()
    assert (target.grad.sum(0) < 0).all()
    assert all(p.grad is None and not p.requires_grad for p in adversary.parameters())


def test_the_critic_estimates_the_wasserstein_distance():
    critic = WassersteinCritic(learning_rate=0.003, penalty=100)
    critic.build(1)
    critic.judge[-2].weight.copy_(0.05 * critic.judge[0].weight.T.sign())
    source = torch.rand(64, 1)
    gaps = [critic(source, source - 3, 0.0).item() for _ in range(60)]
    assert gaps[-1] == pytest.approx(3, rel=0.1)


def test_confusion_is_least_where_the_judge_is_undecided():
    logits = torch.tensor([0.0, 1.0, -3.0])
    expected = F.binary_cross_entropy_with_logits(logits, torch.full((3,), 0.5))
    confusion = DomainConfusion()
    confusion.judge = torch.nn.Flatten(0)
    torch.testing.assert_close(confusion.encoder_loss(logits[:1, None], logits[1:, None]), expected)
    assert domain_loss(logits, logits) > domain_loss(0 * logits, 0 * logits)


TARGETS = Targets(
    torch.tensor([[0, 2, 2], [1, 0, 0]]), torch.tensor([[0.6, 0.5, 0.5], [0.3, 0, 0]])
)
DENSE = torch.tensor([[0.6, 0, 1.0, 0], [0, 0.3, 0, 0]])


def test_classification_losses_equal_torchs_on_dense_targets():
    logits = torch.randn(2, 4)
    soft = DENSE / torch.tensor([[1.6], [1.0]])
    torch.testing.assert_close(cross_entropy(logits, TARGETS), F.cross_entropy(logits, soft))
    summed = F.binary_cross_entropy_with_logits(logits, DENSE, reduction="sum") / 2
    torch.testing.assert_close(binary_cross_entropy(logits, TARGETS), summed)


@pytest.mark.parametrize("loss", [cross_entropy, binary_cross_entropy])
def test_a_masked_answer_is_as_if_absent(loss):
    logits = torch.randn(2, 4, requires_grad=True)
    masked = loss(only(torch.tensor([True, True, True, False]), logits), TARGETS)
    torch.testing.assert_close(masked, loss(logits[:, :3], TARGETS))
    assert not torch.autograd.grad(masked, logits)[0][:, 3].any()


def test_soft_labels_are_class_means_over_shared_answers_only():
    soft = SoftLabels(temperature=2)
    soft.build(["cat", "bus", "dog"], ["dog", "lamp", "cat"])
    source_logits = torch.randn(3, 3)
    soft.estimate([(source_logits, Targets(torch.tensor([[0], [0], [2]]), torch.ones(3, 1)))])
    cat = (source_logits[:2, [2, 0]] / 2).softmax(1).mean(0)
    logits = torch.randn(2, 3)
    cat_and_lamp = Targets(torch.tensor([[2], [1]]), torch.ones(2, 1))
    expected = F.cross_entropy(logits[:1, [0, 2]] / 2, cat[None]) / 2
    torch.testing.assert_close(soft(logits, cat_and_lamp), expected)


def test_a_schedule_follows_the_datas_size_within_its_bounds():
    schedule = Schedule(epochs=10, min_steps=100, max_steps=1000)
    assert [schedule.steps(per_epoch) for per_epoch in (2, 30, 500)] == [100, 300, 1000]
