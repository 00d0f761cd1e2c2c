"""The baselines: each trainer as one would write it in plain PyTorch.

Questions are padded, regions are projected for each question, and features are float32 in RAM.
"""

import time
from collections.abc import Callable, Iterable
from itertools import islice, repeat
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm
from torch.utils.data import DataLoader, Dataset

from benchmarks.generated import FEATURE_SIZE, WORDS, question_lengths
from datamodules.hardware import best_device
from lightning_modules.losses.gradients import scale_gradient

WARM_UP_STEPS, IMAGES_IN_RAM, HIDDEN = 1, 1024, 1024


def dense(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(weight_norm(nn.Linear(inputs, outputs), dim=None), nn.ReLU())  # type: ignore[arg-type]


def classifier(inputs: int, answers: int) -> nn.Module:
    output = weight_norm(nn.Linear(2048, answers), dim=None)  # type: ignore[arg-type]
    return nn.Sequential(dense(inputs, 2048), nn.Dropout(0.5), output)


class InMemory(Dataset[tuple[Tensor, ...]]):
    def __init__(self, regions: int, tokens: int, answers: int) -> None:
        self.features = torch.randn(IMAGES_IN_RAM, regions, FEATURE_SIZE).relu_()
        lengths = torch.from_numpy(question_lengths(np.random.default_rng(0), len(self)))
        is_word = torch.arange(tokens, 0, -1) <= lengths[:, None]
        self.tokens = torch.randint(1, WORDS, is_word.shape) * is_word
        self.labels, self.answers = torch.randint(answers, (len(self), 3)), answers

    def __len__(self) -> int:
        return 50_000

    def __getitem__(self, row: int) -> tuple[Tensor, ...]:
        scores = torch.zeros(self.answers).index_fill_(0, self.labels[row], 1 / 3)
        return self.features[row % IMAGES_IN_RAM], self.tokens[row], scores

    def batches(self, size: int) -> DataLoader[tuple[Tensor, ...]]:
        # Forked, as the public trainer's one worker is: a spawned one would copy the features.
        return DataLoader(self, size, shuffle=True, num_workers=1, multiprocessing_context="fork")


class Reader(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words, self.gru = nn.Embedding(WORDS, 300, 0), nn.GRU(300, HIDDEN, batch_first=True)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.gru(self.words(tokens))[1][0]


class TopDown(nn.Module):
    def __init__(self, key_size: int, query_size: int) -> None:
        super().__init__()
        self.keys, self.queries = dense(key_size, HIDDEN), dense(query_size, HIDDEN)
        self.score = nn.Sequential(nn.Dropout(0.2), nn.Linear(HIDDEN, 1))

    def forward(self, keys: Tensor, queries: Tensor, regions: Tensor) -> Tensor:
        weights = self.score(self.keys(keys) * self.queries(queries)[:, None]).softmax(1)
        return (weights * regions).sum(1)


class BottomUpTopDown(nn.Module):
    """Anderson et al. 2018, at the sizes of the public trainer."""

    def __init__(self) -> None:
        super().__init__()
        self.reader, self.attention = Reader(), TopDown(FEATURE_SIZE, HIDDEN)
        self.visual, self.question = dense(FEATURE_SIZE, HIDDEN), dense(HIDDEN, HIDDEN)
        self.classifier = classifier(HIDDEN, 3129)

    def forward(self, regions: Tensor, tokens: Tensor, scores: Tensor) -> Tensor:
        question = self.reader(tokens)
        joint = self.visual(self.attention(regions, question, regions)) * self.question(question)
        return F.binary_cross_entropy_with_logits(self.classifier(joint), scores) * scores.shape[1]


def mmd(source: Tensor, target: Tensor) -> Tensor:
    both, n = torch.cat([source, target]), len(source)
    distances = torch.cdist(both, both).square()
    kernel = (-distances / distances.detach().median()).exp()
    return kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()


class Adaptation(nn.Module):
    """The network and the losses of configs/da_vizwiz.yaml."""

    def __init__(self) -> None:
        super().__init__()
        self.reader, self.attention = Reader(), TopDown(FEATURE_SIZE, HIDDEN)
        self.grid = dense(FEATURE_SIZE + HIDDEN, 2048)
        self.visual, self.question = dense(FEATURE_SIZE + 2048, 4096), dense(HIDDEN, 4096)
        self.classifiers = nn.ModuleList(classifier(4096, 3000) for _ in range(2))
        self.discriminator = nn.Sequential(nn.Linear(4096, 2048), nn.ReLU(), nn.Linear(2048, 1))

    def forward(self, *both_domains: Tensor) -> Tensor:
        loss, embeddings = torch.zeros(()), []
        for domain, weight in enumerate([0.001, 1]):
            regions, tokens, scores = both_domains[3 * domain : 3 * domain + 3]
            question = self.reader(tokens)
            grid = self.grid(
                torch.cat([regions[:, 0], question], 1)
            )  # A stored mean costs as little.
            visual = self.visual(torch.cat([self.attention(regions, question, regions), grid], 1))
            joint = visual * self.question(question)
            loss = loss + weight * F.cross_entropy(self.classifiers[domain](joint), scores)
            judged = self.discriminator(scale_gradient(joint, -1.0))
            loss = loss + 0.003 * F.softplus(judged if domain else -judged).mean()
            embeddings.append((joint, visual, question))
        pairs = zip([0.025, 0.0064, 0.008], *embeddings, strict=True)
        return loss + sum(weight * mmd(source, target) for weight, source, target in pairs)


class Pretraining(nn.Module):
    """The network and the losses of configs/pretrain_vg.yaml, with ten blanks an image."""

    def __init__(self) -> None:
        super().__init__()
        self.reader, self.attention = Reader(), TopDown(6, 6)
        self.groups = nn.Sequential(
            nn.Embedding(WORDS // 20, 300), nn.Linear(300, HIDDEN), nn.Tanh()
        )
        self.visual, self.question = dense(FEATURE_SIZE, HIDDEN), dense(HIDDEN, HIDDEN)
        self.classifier = classifier(HIDDEN, 4000)

    def forward(self, regions: Tensor, tokens: Tensor, scores: Tensor) -> Tensor:
        boxes, answers = regions[..., :6], scores.argmax(1)
        visual = self.visual(self.attention(boxes, boxes[:, 0], regions))
        tasks = self.reader(tokens), self.groups(tokens[:, -1] // 20)
        logits = [self.classifier(visual * self.question(task)) for task in tasks]
        return F.cross_entropy(logits[0], answers) + F.cross_entropy(logits[1], answers)


def steps_per_second(
    model: nn.Module,
    batches: Iterable[Iterable[Tensor]],
    optimiser: Callable[[Any], torch.optim.Optimizer],
    steps: int,
    bf16: bool = False,
) -> float:
    """From the median step, after a warm-up."""
    device, times = best_device(), []
    update = optimiser(model.to(device).parameters())
    for batch in islice(batches, WARM_UP_STEPS + steps):
        with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
            loss = model(*(tensor.to(device) for tensor in batch))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        update.step()
        update.zero_grad()
        loss.item()
        times.append(time.perf_counter())
    return 1 / float(np.median(np.diff(times)))


def train(batch_size: int, steps: int, bf16: bool, preloaded: bool = False) -> float:
    """`preloaded` leaves out the loader, by repeating a batch that is already on the device."""
    batches: Iterable[Any] = InMemory(36, 14, 3129).batches(batch_size)
    if preloaded:
        batches = repeat([tensor.to(best_device()) for tensor in next(iter(batches))])
    return steps_per_second(BottomUpTopDown(), batches, torch.optim.Adamax, steps, bf16)


def adapt(batch_size: int, steps: int) -> float:
    data = InMemory(100, 24, 3000)
    pairs = (
        [*a, *b] for a, b in zip(data.batches(batch_size), data.batches(batch_size), strict=True)
    )
    return steps_per_second(Adaptation(), pairs, torch.optim.Adamax, steps)


def pretrain(images: int, steps: int) -> float:
    batches = InMemory(36, 10, 4000).batches(10 * images)
    return steps_per_second(Pretraining(), batches, torch.optim.Adam, steps)
