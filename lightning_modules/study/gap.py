"""How far apart a model holds the two domains."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from datamodules.base import EVALUATION_BATCH
from datamodules.pair import DomainPair
from datamodules.questions import QuestionDataModule
from datamodules.sampling import in_batches
from lightning_modules.losses.mmd import MMD
from lightning_modules.networks.classifiers import Encoding
from lightning_modules.networks.network import Network

QUESTIONS = 1024
MEASURES = ("mmd_question", "mmd_visual", "mmd_joint", "domain_accuracy")


def domain_gap(network: Network, pair: DomainPair) -> dict[str, float]:
    """Unbiased MMD² of q, v and e, and how well e gives its domain away, on validation data."""
    (source, source_half), (target, target_half) = (
        _encode(network, data) for data in (pair.source_only, pair.target_only)
    )
    distance = MMD(unbiased=True)
    gap = {
        f"mmd_{name}": float(distance(getattr(source, name), getattr(target, name)))
        for name in ("question", "visual", "joint")
    }
    accuracy = domain_accuracy(source.joint, target.joint, torch.cat([source_half, target_half]))
    return gap | {"domain_accuracy": accuracy}


@torch.no_grad()
def _encode(network: Network, data: QuestionDataModule) -> tuple[Encoding, Tensor]:
    """Some questions' encodings, and which of them are about every second image."""
    examples = data.examples(data.tables.selection, network.schema)
    rows = np.random.default_rng(0).permutation(len(examples))[:QUESTIONS]
    batches = in_batches(rows, EVALUATION_BATCH)
    parts = [network.encode(examples.batch(batch))[0] for batch in batches]
    _, image = np.unique(examples.store_rows[rows], return_inverse=True)
    return Encoding(*map(torch.cat, zip(*parts, strict=True))), torch.from_numpy(image % 2 == 0)


def domain_accuracy(source: Tensor, target: Tensor, learn_from: Tensor) -> float:
    """A fresh logistic regression's balanced accuracy on the other rows; 50 is chance."""
    features = torch.cat([source, target])
    features = (features - features.mean(0)) / features.std().clamp(min=1e-12)
    is_source = torch.arange(len(features)) < len(source)
    inputs, labels = F.pad(features, (0, 1), value=1.0), is_source[learn_from]
    balance = torch.where(labels, 1 / labels.sum(), 1 / (~labels).sum())
    weights = torch.zeros(inputs.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = inputs[learn_from] @ weights
        value = F.binary_cross_entropy_with_logits(logits, labels.float(), balance, reduction="sum")
        (value := value + 1e-3 * weights.square().sum()).backward()
        return value

    optimiser.step(loss)
    right = ((inputs @ weights.detach() > 0) == is_source).float()
    return float(
        50 * (right[~learn_from & is_source].mean() + right[~learn_from & ~is_source].mean())
    )
