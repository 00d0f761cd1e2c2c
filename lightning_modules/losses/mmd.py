"""Maximum mean discrepancy between two batches of features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from datamodules.errors import InputError
from lightning_modules.losses.gradients import global_batch


class MMD(nn.Module):
    r"""$\mathrm{MMD}^2 = \bar{k}(s, s) + \bar{k}(t, t) - 2\bar{k}(s, t)$ (Xu et al., Eq. 3).

    $k(x, y) = \exp(-\|x - y\|^2 / 2\sigma^2)$, where $2\sigma^2$ is the median squared distance
    between the rows that differ: at a fixed width, the kernel of long vectors underflows and
    gives no gradient. Under DDP the batch is that of all ranks.

    >>> source = torch.tensor([[0.0], [0.0]])
    >>> MMD()(source, source), MMD()(source, source + 5)
    (tensor(0.), tensor(1.2642))

    Args:
        widths: Multiples of that median. Their kernels are averaged.
        unbiased: Leave out each row's similarity to itself. The result can then be negative.
    """

    def __init__(self, widths: Sequence[float] = (1.0,), unbiased: bool = False) -> None:
        super().__init__()
        if not widths or min(widths) <= 0:
            raise InputError(f"MMD's widths are {list(widths)}. Give one or more numbers above 0.")
        self.widths, self.unbiased = list(widths), unbiased

    def forward(
        self, source: Tensor, target: Tensor, groups: Sequence[Tensor | None] = (None, None)
    ) -> Tensor:
        """Features (n, size) and (m, size) to a scalar.

        `groups` numbers each domain's rows, where some were drawn together. Such rows
        are alike, so the pairs across groups stand in for theirs.
        """
        with torch.autocast(source.device.type, enabled=False):
            source, target = global_batch(source.float()), global_batch(target.float())
            distances = _squared_distances(torch.cat([source, target]))
            differing = distances.detach().where(distances > 0, torch.nan).flatten()
            # With no `dim`, a GPU would wait.
            median = differing.nanmedian(0).values.nan_to_num(1.0)
            kernel = torch.stack([(-distances / (median * w)).exp() for w in self.widths]).mean(0)
            n = len(source)
            of_source, of_target = map(self._mean_within, (kernel[:n, :n], kernel[n:, n:]), groups)
            return of_source + of_target - 2 * kernel[:n, n:].mean()

    def _mean_within(self, kernel: Tensor, groups: Tensor | None) -> Tensor:
        n = len(kernel)
        if groups is not None:
            groups = global_batch(groups)
            apart = groups[:, None] != groups
            stand_in = (kernel * apart).sum() / apart.sum().clamp(min=1)
            alike = (~apart & apart.any()).fill_diagonal_(False)
            kernel = torch.where(alike, stand_in, kernel)
        return (kernel.sum() - n) / (n * (n - 1)) if self.unbiased and n > 1 else kernel.mean()


def _squared_distances(rows: Tensor) -> Tensor:
    """From one Gram matrix. What is within its rounding error counts as exactly 0."""
    rows = rows - rows.detach()[0]  # Keeps the norms, and so that error, small.
    gram = rows @ rows.T
    norms = gram.diagonal()[:, None] + gram.diagonal()
    distances = norms - 2 * gram
    return distances.masked_fill(distances <= 1e-5 * norms, 0)
