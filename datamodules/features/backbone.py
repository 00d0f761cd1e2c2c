"""A frozen Hugging Face vision model that turns pixels into regions and a grid."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.cache import digest
from datamodules.errors import InputError
from datamodules.features.images import read_pixels
from datamodules.features.spec import GRID_SIDE, MAX_REGIONS, FeatureSpec, locate_model
from datamodules.files import File
from datamodules.hardware import best_device, has_bf16
from datamodules.hub import pretrained


def tiles(side: int, span: int) -> Tensor:
    """side x side evenly spaced squares, each `span` strides wide, as (x1, y1, x2, y2) fractions.

    >>> tiles(3, span=2)[1].tolist()
    [0.25, 0.0, 0.75, 0.5]
    """
    y, x = torch.cartesian_prod(torch.arange(side), torch.arange(side)).T
    return torch.stack([x, y, x + span, y + span], dim=1) / (side + span - 1)


def overlaps(boxes: Tensor, cells: Tensor) -> Tensor:
    """The share of each box's area that each cell covers: (boxes, cells)."""
    near = torch.maximum(boxes[:, None, :2], cells[None, :, :2])
    far = torch.minimum(boxes[:, None, 2:], cells[None, :, 2:])
    area = (far - near).clamp(min=0).prod(-1)
    return area / area.sum(1, keepdim=True)


class Backbone:
    """One forward pass an image, pooled over overlapping windows and over a 7 x 7 grid.

    Args:
        name: A hub name or a folder.
        windows: For each n, n x n square windows that overlap by half; 1 is the whole image.
    """

    def __init__(self, name: str, windows: Sequence[int]) -> None:
        if not windows or min(windows) < 1 or sum(n * n for n in windows) > MAX_REGIONS:
            raise InputError(
                f"windows={list(windows)} must be positive numbers whose squares sum to "
                f"{MAX_REGIONS} at most, such as [1, 3, 5]."
            )
        name = locate_model(name)
        self.model, weights = _load_vision_tower(name)
        self.processor = pretrained("AutoImageProcessor", name)
        self.device = best_device()
        self.dtype = torch.bfloat16 if has_bf16(self.device) else torch.float32
        self.model.to(self.device, self.dtype).eval()
        self.boxes = torch.cat([tiles(side, span=2) for side in windows])
        size = getattr(self.processor, "crop_size", None) or self.processor.size
        self.image_size: int = size.get("height") or size.get("shortest_edge") or 224
        regions, grid = self([np.zeros((self.image_size, self.image_size, 3), np.uint8)])
        self.spec = FeatureSpec(
            name, weights, list(windows), self.image_size, regions.shape[-1], grid.shape[-1]
        )

    def read(self, file: File) -> np.ndarray:
        return read_pixels(file, self.image_size, int(self.processor.resample))

    @torch.inference_mode()
    def __call__(self, images: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Unit vectors in float16: regions (images, windows, size) and grid (images, 49, size)."""
        pixels = torch.from_numpy(np.stack(images)).to(self.device) / 255
        mean = pixels.new_tensor(self.processor.image_mean)
        spread = pixels.new_tensor(self.processor.image_std)
        pixels = ((pixels - mean) / spread).to(self.dtype).permute(0, 3, 1, 2)
        patches = _patches(self.model(pixel_values=pixels).last_hidden_state)

        boxes = torch.cat([self.boxes, tiles(GRID_SIDE, span=1)])
        shares = overlaps(boxes, tiles(math.isqrt(patches.shape[1]), span=1)).to(self.device)
        if self.model.config.model_type == "siglip_vision_model":
            pooled = _pool_with_head(self.model.head, patches, shares)
        else:
            pooled = shares @ patches.float()
        vectors = F.normalize(pooled.float(), dim=-1).half().cpu().numpy()
        return vectors[:, : len(self.boxes)], vectors[:, len(self.boxes) :]


def _load_vision_tower(name: str) -> tuple[Any, str]:
    """The model's image half, and a digest of its weights."""
    config = pretrained("AutoConfig", name)
    model, loading = pretrained(
        "AutoModel",
        name,
        config=getattr(config, "vision_config", config),
        dtype=torch.float32,
        output_loading_info=True,
    )
    absent = {key for key in loading["missing_keys"] if not key.startswith("pooler")}
    if model.main_input_name != "pixel_values" or absent:
        raise InputError(
            f"'{name}' is not an image backbone that can be used here. "
            "Choose a SigLIP, CLIP, ViT, DINOv2, ResNet or ConvNeXt model."
        )
    samples = [
        hashlib.sha256(weight.detach().flatten()[:4096].numpy().tobytes()).hexdigest()
        for key, weight in model.named_parameters()
        if not key.startswith("pooler")
    ]
    return model, digest(sorted(samples))


def _patches(hidden: Tensor) -> Tensor:
    """A convolution's map or a transformer's tokens, as (images, side * side, size)."""
    if hidden.ndim == 4:
        return hidden.flatten(2).transpose(1, 2)
    side = math.isqrt(hidden.shape[1])
    return hidden[:, -side * side :]  # Class and register tokens come first.


def _pool_with_head(head: Any, patches: Tensor, shares: Tensor) -> Tensor:
    """SigLIP's pooling head, limited to each window: its vectors lie in the text tower's space."""
    attention: nn.MultiheadAttention = head.attention
    probes = head.probe.expand(len(patches), len(shares), -1)
    mask = shares.log().to(patches.dtype)
    pooled = attention(probes, patches, patches, attn_mask=mask, need_weights=False)[0]
    return pooled + head.mlp(head.layernorm(pooled))
