"""The parts that only pretraining has: attention keyed by a box, and an encoder of word groups."""

import torch
from torch import Tensor, nn

from datamodules.batches import BlankBatch
from lightning_modules.networks.architecture import Architecture
from lightning_modules.networks.attention import Attention, pooled

GROUP_EMBEDDING_SIZE = 300


def geometry(boxes: Tensor) -> Tensor:
    """(..., 4) corners to (..., 6): the corners, the width and the height."""
    return torch.cat([boxes, boxes[..., 2:] - boxes[..., :2]], dim=-1)


class BoxAttention(nn.Module):
    """Pools the regions by comparing their boxes with the example's. It sees no features."""

    def __init__(self, sizes: Architecture) -> None:
        super().__init__()
        self.attention = Attention(6, 6, sizes.attention_size, sizes.input_dropout)

    def forward(self, regions: Tensor, batch: BlankBatch) -> Tensor:
        keys, queries = geometry(batch.images.boxes), geometry(batch.boxes)
        weights = self.attention(keys, batch.images.present, queries, batch.placement)
        return pooled(regions, weights, batch.placement)


def group_encoder(groups: int, size: int) -> nn.Sequential:
    """From a word group's number to a task feature, within the range of a GRU's state."""
    embedding = nn.Embedding(groups, GROUP_EMBEDDING_SIZE)
    nn.init.uniform_(embedding.weight, -0.01, 0.01)
    projection = nn.Linear(GROUP_EMBEDDING_SIZE, size)
    nn.init.zeros_(projection.bias)  # A random bias would drown so small an embedding.
    return nn.Sequential(embedding, nn.Tanh(), projection, nn.LayerNorm(size), nn.Tanh())
