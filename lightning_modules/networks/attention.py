"""Top-down attention over an image's regions."""

import torch
from torch import Tensor, nn

from datamodules.batches import Batch, Placement
from lightning_modules.networks.layers import Dropout, block


class Attention(nn.Module):
    r"""The weights $\mathrm{softmax}_k\, w \cdot (f(key_k) \odot g(query))$.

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
        self,
        keys: Tensor,
        present: Tensor,
        queries: Tensor,
        where: Placement,
        bias: Tensor | None = None,
    ) -> Tensor:
        """Keys (U, K, size), present (U, K), queries (B, size) and bias (B, K) to (U, width, K)."""
        asked = _by_image(self.dropout(self.queries(queries)) * self.weight, where, len(keys))
        logits = (self.keys(keys) @ asked.mT).mT  # This way round, the keys' gradient is dense.
        if bias is not None:
            logits = logits + _by_image(bias.to(logits.dtype), where, len(keys))
        return logits.masked_fill(~present[:, None], torch.finfo(logits.dtype).min).softmax(-1)


def _by_image(rows: Tensor, where: Placement, images: int) -> Tensor:
    laid_out = rows.new_zeros(images, where.width, rows.shape[1])
    return laid_out.index_put((where.image, where.slot), rows)


def pooled(regions: Tensor, weights: Tensor, where: Placement) -> Tensor:
    """Regions (U, K, size) and `Attention`'s weights to (B, size)."""
    return (weights @ regions)[where.image, where.slot]


def towards_boxes(batch: Batch) -> Tensor:
    """(B, K) attention logits that favour the regions within each example's box."""
    regions, boxes = batch.images.boxes[batch.placement.image], batch.boxes
    assert boxes is not None
    near = torch.maximum(regions[..., :2], boxes[:, None, :2])
    far = torch.minimum(regions[..., 2:], boxes[:, None, 2:])
    areas = (regions[..., 2:] - regions[..., :2]).prod(-1)
    within = (far - near).relu().prod(-1) / areas.clamp(min=1e-6)
    return 2 * (within / within.amax(1, keepdim=True).clamp(min=1e-6) + 1e-3).log()
