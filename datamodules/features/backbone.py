"""A frozen Hugging Face vision model that turns pixels into regions and a grid."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from datamodules.cache import digest
from datamodules.errors import InputError
from datamodules.features.detector import DETECTOR_IMAGE_SIZE, Detector
from datamodules.features.images import normalised, read_pixels
from datamodules.features.spec import GRID_SIDE, MAX_REGIONS, Features, FeatureSpec, locate_model
from datamodules.files import File
from datamodules.hardware import best_device, fastest_dtype
from datamodules.hub import pretrained, weights_digest

Pixels = list[np.ndarray]
"""An image at the backbone's size and, with a detector, at that one's too."""


def tiles(side: int, span: int) -> Tensor:
    """side x side evenly spaced squares, each `span` strides wide, as (x1, y1, x2, y2) fractions.

    >>> tiles(3, span=2)[1].tolist()
    [0.25, 0.0, 0.75, 0.5]
    """
    y, x = torch.cartesian_prod(torch.arange(side), torch.arange(side)).T
    return torch.stack([x, y, x + span, y + span], dim=1) / (side + span - 1)


def overlaps(boxes: Tensor, cells: Tensor) -> Tensor:
    """The share of each box's area that each cell covers: (..., boxes, cells)."""
    near = torch.maximum(boxes[..., None, :2], cells[:, :2])
    far = torch.minimum(boxes[..., None, 2:], cells[:, 2:])
    area = (far - near).clamp(min=0).prod(-1)
    return area / area.sum(-1, keepdim=True)


class Backbone:
    """One forward pass an image, pooled over its regions' boxes and over a 7 x 7 grid.

    Args:
        name: A hub name or a folder.
        windows: For each n, n x n square windows that overlap by half; 1 is the whole image.
        detector: A DETR model, whose boxes become regions too.
    """

    def __init__(self, name: str, windows: Sequence[int], detector: str | None = None) -> None:
        if not windows or min(windows) < 1 or sum(n * n for n in windows) > MAX_REGIONS:
            raise InputError(
                f"windows={list(windows)} must be positive numbers whose squares sum to "
                f"{MAX_REGIONS} at most, such as [1, 3, 5]."
            )
        name, detector = locate_model(name), detector and locate_model(detector)
        self.model = _load_vision_tower(name)
        weights = weights_digest(self.model)
        self.processor = pretrained("AutoImageProcessor", name)
        self.device = best_device()
        self.dtype = fastest_dtype(self.device)
        self.model.to(self.device, self.dtype).eval()
        self.windows = torch.cat([tiles(side, span=2) for side in windows]).to(self.device)
        size = getattr(self.processor, "crop_size", None) or self.processor.size
        self.sizes: list[int] = [size.get("height") or size.get("shortest_edge") or 224]
        self.detector = Detector(detector, self.device, self.dtype) if detector else None
        if self.detector:
            self.sizes.append(DETECTOR_IMAGE_SIZE)
            weights = digest(weights, self.detector.weights)
        [blank] = self([[np.zeros((side, side, 3), np.uint8) for side in self.sizes]])
        self.regions, size = blank.regions.shape
        self.spec = FeatureSpec(name, weights, list(windows), self.sizes[0], size, size, detector)

    def read(self, file: File) -> Pixels:
        return [read_pixels(file, size, int(self.processor.resample)) for size in self.sizes]

    @torch.inference_mode()
    def __call__(self, images: Sequence[Pixels]) -> list[Features]:
        """Unit vectors in float16."""
        pixels = normalised([image[0] for image in images], self.processor, self.device)
        patches = _patches(self.model(pixel_values=pixels.to(self.dtype)).last_hidden_state)
        boxes = self.windows.expand(len(images), -1, -1)
        if self.detector:
            boxes = torch.cat([boxes, self.detector([image[1] for image in images])], dim=1)

        grid = tiles(GRID_SIDE, span=1).to(self.device).expand(len(images), -1, -1)
        cells = tiles(math.isqrt(patches.shape[1]), span=1).to(self.device)
        shares = overlaps(torch.cat([boxes, grid], dim=1), cells)
        if self.model.config.model_type == "siglip_vision_model":
            pooled = _pool_with_head(self.model.head, patches, shares)
        else:
            pooled = shares @ patches.float()
        vectors = F.normalize(pooled.float(), dim=-1).half().cpu().numpy()
        regions, grids = np.split(vectors, [boxes.shape[1]], axis=1)
        return list(map(Features, regions, boxes.cpu().numpy(), grids))


def _load_vision_tower(name: str) -> Any:
    """The model's image half."""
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
    model.use_head = False  # SigLIP would also pool the whole image, which a window does.
    return model


def _patches(hidden: Tensor) -> Tensor:
    """A convolution's map or a transformer's tokens, as (images, side * side, size)."""
    if hidden.ndim == 4:
        return hidden.flatten(2).transpose(1, 2)
    side = math.isqrt(hidden.shape[1])
    return hidden[:, -side * side :]  # Class and register tokens come first.


def _pool_with_head(head: Any, patches: Tensor, shares: Tensor) -> Tensor:
    """SigLIP's pooling head, limited to each box: its vectors lie in the text tower's space."""
    attention: nn.MultiheadAttention = head.attention
    probes = head.probe.expand(*shares.shape[:2], -1)
    mask = shares.log().to(patches.dtype).repeat_interleave(attention.num_heads, dim=0)
    pooled = attention(probes, patches, patches, attn_mask=mask, need_weights=False)[0]
    return pooled + head.mlp(head.layernorm(pooled))
