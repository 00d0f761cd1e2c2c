"""Fitting, on validation questions, how far a network's logits are to be believed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.base import EVALUATION_BATCH
from datamodules.batches import Batch
from datamodules.questions import QuestionDataModule
from datamodules.sampling import by_image, in_batches
from datamodules.splits import answered_with
from datamodules.text_models import TextTower
from datamodules.vocabulary import ANSWER_HEAD, answer_list, commonest_answers
from lightning_modules.networks.ensemble import Confidence
from lightning_modules.networks.network import Network
from lightning_modules.networks.tied import TiedNetwork

QUESTIONS, VALIDATION_WORDS = 3072, 256


class _Sample(NamedTuple):
    """One row a question."""

    outputs: Tensor  # Logits or, from a text-tied network, the vector that gives them
    answers: Tensor
    scores: Tensor


class Calibrator:
    """Calibrates one network on one dataset's validation questions, as often as it is asked.

    Args:
        unseen_share: The share of questions to expect unseen answers to. None takes validation's.
    """

    def __init__(
        self, network: Network, data: QuestionDataModule, unseen_share: float | None
    ) -> None:
        self.network, self.unseen_share = network, unseen_share
        table, rule = data.tables.selection, data.dataset.rule
        table = table[np.random.default_rng(0).permutation(len(table))[:QUESTIONS]]
        self.examples = data.examples(table, network.schema)
        known = network.schema.answers[ANSWER_HEAD]
        if isinstance(network, TiedNetwork):
            # They stand in for the answers that users will add, and never become candidates.
            given = commonest_answers(table.answers, rule, len(table.answers.pool))
            words = answer_list(known, given, rule)[len(known) :][:VALIDATION_WORDS] or known[-1:]
            self.word_vectors = TextTower(network.schema.features.backbone, data.cache)(words)
            unknown = answered_with(table, words) & ~answered_with(table, known)
            self.word_share = _smoothed_share(torch.from_numpy(unknown))

    @torch.no_grad()
    def __call__(self, to_device: Callable[[Batch], Batch]) -> Confidence:
        network, sample = self.network, self._sample(to_device)
        logits = sample.outputs
        if isinstance(network, TiedNetwork):
            self._fit_offsets(network, sample)
            logits = network.candidates()(sample.outputs)
        logits = logits.float()
        earned = (sample.scores * (sample.answers == logits.argmax(1, keepdim=True))).sum(1)
        return fit_confidence(logits, earned)

    def _sample(self, to_device: Callable[[Batch], Batch]) -> _Sample:
        network, parts = self.network, []
        for rows in in_batches(by_image(self.examples), EVALUATION_BATCH):
            batch = to_device(self.examples.batch(rows))
            read = network.wanted if isinstance(network, TiedNetwork) else network.classify
            parts.append((read(network.encode(batch)[0]), *batch.targets))
        return _Sample(*map(torch.cat, zip(*parts, strict=True)))

    def _fit_offsets(self, network: TiedNetwork, sample: _Sample) -> None:
        candidates = network.candidates()
        candidates.unseen_offset.zero_()
        logits, seen = candidates(sample.outputs), candidates.seen
        if seen.any() and not seen.all():
            is_seen = (seen[sample.answers] & (sample.scores > 0)).any(1)
            share = self.unseen_share or _smoothed_share((sample.scores.sum(1) > 0) & ~is_seen)
            candidates.unseen_offset.fill_(offset_for(logits[:, ~seen], logits[:, seen], share))
        added = sample.outputs.float() @ network.centred(self.word_vectors).float().T
        share = self.unseen_share or self.word_share
        network.added_offset.fill_(offset_for(added.float(), candidates(sample.outputs), share))
        network.added_answers.fill_(len(self.word_vectors))


def _smoothed_share(marked: Tensor) -> float:
    return (int(marked.sum()) + 0.5) / (len(marked) + 1)


def offset_for(logits: Tensor, others: Tensor, share: float) -> float:
    """What to add to `logits` for them to get `share` of the probability, on average.

    Where that share of the questions has such an answer, this is the likeliest offset.

    >>> round(offset_for(torch.zeros(5, 1), torch.zeros(5, 3), share=0.5), 3)
    1.099
    """
    odds, low, high = (logits.logsumexp(1) - others.logsumexp(1)).cpu(), -50.0, 50.0
    while high - low > 1e-4:
        middle = (low + high) / 2
        low, high = (middle, high) if (odds + middle).sigmoid().mean() < share else (low, middle)
    return low


def fit_confidence(logits: Tensor, earned: Tensor) -> Confidence:
    """The values under which the best answer's probability is nearest to the score it earns."""
    gaps = (logits - logits.amax(1, keepdim=True)).nan_to_num(0).cpu()
    gaps = gaps.topk(min(gaps.shape[1], 256)).values  # The rest weigh next to nothing.
    temperatures, ceilings = torch.logspace(-0.6, 0.9, 61), torch.linspace(0.5, 1, 26)
    best = torch.stack([1 / (gaps / t).exp().sum(1) for t in temperatures])
    claimed = (best[:, None] * ceilings[:, None]).clamp(1e-4, 1 - 1e-4)
    losses = F.binary_cross_entropy(
        claimed, earned.cpu().clamp(0, 1).expand_as(claimed), reduction="none"
    ).sum(-1)
    # A few questions should not move the values far from a plain softmax.
    losses = losses + 4 * temperatures.log().square()[:, None] + 4 * (1 - ceilings)
    row, column = torch.unravel_index(losses.argmin(), losses.shape)
    return Confidence(float(temperatures[row]), float(ceilings[column]))
