"""Small layers that several parts of the network use."""

import torch
from torch import Tensor, nn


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
        self.scale = 1 / spread if spread > 1e-4 else torch.ones(())
        self.shift = -mean * self.scale

    def forward(self, features: Tensor) -> Tensor:
        dtype = compute_dtype(features.device)
        if dtype == torch.float32:
            return features.to(dtype, copy=True).mul_(self.scale).add_(self.shift)
        # As stored: that is finer than bfloat16, and half of float32's memory traffic.
        with torch.autocast(features.device.type, enabled=False):
            scales = self.scale.half().repeat(len(self.shift))
            return torch.addcmul(self.shift.half(), features, scales).to(dtype)
