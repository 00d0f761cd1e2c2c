"""Boxes from a Hugging Face object detector, for the backbone to pool its patches over."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from datamodules.errors import InputError
from datamodules.features.images import normalised
from datamodules.hub import pretrained, weights_digest

DETECTED_BOXES = 36
DETECTOR_IMAGE_SIZE = 512
SMALLEST_SIDE = 0.01


class Detector:
    """A DETR-style model's most confident boxes, whatever their class."""

    def __init__(self, name: str, device: torch.device, dtype: torch.dtype) -> None:
        self.model = _load(name)
        self.weights = weights_digest(self.model)
        self.processor = pretrained("AutoImageProcessor", name)
        self.model.to(device).eval()
        self.device, self.dtype = device, dtype
        self.boxes = min(DETECTED_BOXES, self.model.config.num_queries)

    def __call__(self, images: Sequence[np.ndarray]) -> Tensor:
        """(images, boxes, 4): x1, y1, x2, y2 as fractions, the most confident first."""
        with torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32):
            found = self.model(pixel_values=normalised(images, self.processor, self.device))
        confidence = found.logits.float().softmax(-1)[..., :-1].amax(-1)  # The last is "nothing".
        best = confidence.topk(self.boxes).indices
        centres, sides = found.pred_boxes.float().take_along_dim(best[..., None], 1).chunk(2, -1)
        half = sides.clamp(min=SMALLEST_SIDE) / 2
        return torch.cat([centres - half, centres + half], dim=-1).clamp(0, 1)


def _load(name: str) -> Any:
    config, renamed = pretrained("AutoConfig", name), None
    if config.model_type != "detr":
        raise InputError(
            f"'{name}' is not a DETR model. Give one, such as facebook/detr-resnet-50."
        )
    if getattr(config.backbone_config, "backbone", None) == "resnet50":
        # Its ResNet is timm's, which needs torchvision. transformers has the same network.
        stages = [f"stage{number}" for number in range(1, 5)]
        config.backbone_config = (
            type(config).sub_configs["backbone_config"].for_model("resnet", out_features=stages)
        )
        renamed = _from_timm_names()
    model, loading = pretrained(
        "AutoModelForObjectDetection",
        name,
        config=config,
        key_mapping=renamed,
        output_loading_info=True,
    )
    if loading["missing_keys"]:
        raise InputError(f"'{name}' lacks some of its weights. Give facebook/detr-resnet-50.")
    return model


def _from_timm_names() -> dict[str, str]:
    names = {}
    for index, (old, new) in enumerate([("conv", "convolution"), ("bn", "normalization")]):
        names[rf"model\.{old}1\."] = f"model.embedder.embedder.{new}."
        for stage, layer in product(range(4), range(3)):
            block, unit = rf"layer{stage + 1}\.(\d+)\.", rf"encoder.stages.{stage}.layers.\1."
            names[rf"{block}{old}{layer + 1}\."] = f"{unit}layer.{layer}.{new}."
            names[rf"{block}downsample\.{index}\."] = f"{unit}shortcut.{new}."
    return names
