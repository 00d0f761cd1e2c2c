"""Small layers that several parts of the network use."""

import torch
from torch import Tensor, nn

CACHED_VALUES = 2**18


def block(in_features: int, out_features: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(in_features, out_features), nn.LayerNorm(out_features), nn.ReLU(inplace=True)
    )


def compute_dtype(device: torch.device) -> torch.dtype:
    """The number format that matrix products now run in."""
    if torch.is_autocast_enabled(device.type):
        return torch.get_autocast_dtype(device.type)
    return torch.float32


class Dropout(nn.Dropout):
    """On a CPU, where random numbers are drawn one at a time, each draw decides four elements."""

    def forward(self, features: Tensor) -> Tensor:
        if not (self.training and self.p and features.is_cpu):
            return super().forward(features)
        draws = torch.empty(-(-features.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        noise = draws.view(torch.int16)[: features.numel()].view(features.shape)
        kept = (noise >= round(self.p * 65535) - 32768).to(features.dtype)
        return features * kept / (1 - self.p)


class Standardiser(nn.Module):
    """Centres stored features and gives them unit variance, whichever backbone made them."""

    scale: Tensor
    shift: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("shift", torch.zeros(size))

    def fit(self, sample: Tensor) -> None:
        mean = sample.mean(0)
        spread = (sample - mean).square().mean().sqrt()
        self.scale = 1 / spread if spread > 1e-6 else torch.ones(())
        self.shift = -mean * self.scale

    def forward(self, features: Tensor) -> Tensor:
        """On a CPU a part at a time, so that the float32 values never leave the cache."""
        standard = torch.empty_like(features, dtype=compute_dtype(features.device))
        rows = max(CACHED_VALUES // features[0].numel(), 1) if features.is_cpu else len(features)
        for part, result in zip(features.split(rows), standard.split(rows), strict=True):
            result.copy_(part.to(torch.float32, copy=True).mul_(self.scale).add_(self.shift))
        return standard
