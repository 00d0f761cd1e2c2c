"""Images a second: `extract`, the model card's loop, and the bare forward pass."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import Image

from datamodules.features.backbone import Backbone
from datamodules.features.extraction import update_store
from datamodules.features.spec import DEFAULT_BACKBONE, DEFAULT_WINDOWS
from datamodules.files import by_name
from datamodules.hardware import best_device
from datamodules.hub import pretrained


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@torch.inference_mode()
def model_card(folder: Path, images: int) -> float:
    model = pretrained("AutoModel", DEFAULT_BACKBONE).to(best_device())
    processor = pretrained("AutoImageProcessor", DEFAULT_BACKBONE)

    def encode(path: Path) -> None:
        inputs = processor(images=[Image.open(path).convert("RGB")], return_tensors="pt")
        model.get_image_features(**inputs.to(model.device)).pooler_output.cpu()

    first, *paths = sorted(folder.iterdir())[: images + 1]
    encode(first)
    return len(paths) / _seconds(lambda: list(map(encode, paths)))


def ours_and_bare(folder: Path, store: Path) -> tuple[float, float]:
    """All that `extract` does once its model is loaded, and that model on ready pixels."""
    backbone, files = Backbone(DEFAULT_BACKBONE, DEFAULT_WINDOWS), by_name(folder)
    size, side = 128 if backbone.device.type == "cuda" else 8, backbone.spec.image_size
    pixels = torch.randn(size, 3, side, side, dtype=backbone.dtype, device=backbone.device)

    @torch.inference_mode()
    def forward(times: int) -> None:
        for _ in range(times):
            backbone.model(pixel_values=pixels).last_hidden_state[0, 0].cpu()

    forward(1)
    ours = len(files) / _seconds(lambda: update_store(store, files, lambda: backbone))
    return ours, 10 * size / _seconds(lambda: forward(10))
