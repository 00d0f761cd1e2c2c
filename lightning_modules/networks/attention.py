"""Top-down attention over an image's regions."""

import torch
from torch import Tensor, nn

from datamodules.batches import Placement
from lightning_modules.networks.layers import Dropout, block


class Attention(nn.Module):
    r"""Pools regions with weights $\mathrm{softmax}_k\, w \cdot (f(key_k) \odot g(query))$.

    The sum over the hidden size is a matrix product between an image's regions and all its
    queries, so regions are projected once an image and never copied per query.
    """

    def __init__(self, key_size: int, query_size: int, size: int, dropout: float) -> None:
        super().__init__()
        self.keys = block(key_size, size)
        self.queries = block(query_size, size)
        self.dropout = Dropout(dropout)
        self.weight = nn.Parameter(torch.empty(size).uniform_(-(size**-0.5), size**-0.5))

    def forward(
        self, keys: Tensor, regions: Tensor, present: Tensor, queries: Tensor, where: Placement
    ) -> Tensor:
        """Keys and regions (U, K, size), present (U, K) and queries (B, size) to (B, size)."""
        asked = self.dropout(self.queries(queries)) * self.weight
        by_image = asked.new_zeros(len(keys), where.width, asked.shape[1])
        by_image = by_image.index_put((where.image, where.slot), asked)
        logits = (self.keys(keys) @ by_image.mT).mT  # This way round, the keys' gradient is dense.
        logits = logits.masked_fill(~present[:, None], torch.finfo(logits.dtype).min)
        return (logits.softmax(-1) @ regions)[where.image, where.slot]
