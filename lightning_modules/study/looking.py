"""A picture of where a model looked, and of what it answered."""

import textwrap
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from datamodules.cache import replacing
from datamodules.errors import InputError
from datamodules.features.images import read_picture
from datamodules.files import File

SHOWN_SIZE, MAP_SIDE = 640, 24
FORMATS = (".png", ".jpg", ".jpeg", ".pdf", ".svg")


def attention_map(boxes: Tensor, weights: Tensor) -> Tensor:
    """Each region's weight, spread evenly over its box: (MAP_SIDE, MAP_SIDE), at most 1."""
    centres = (torch.arange(MAP_SIDE) + 0.5) / MAP_SIDE
    inside = (boxes[:, :2, None] <= centres) & (centres < boxes[:, 2:, None])
    covered = inside[:, 1, :, None] & inside[:, 0, None, :]
    heat = (covered * (weights / covered.sum((1, 2)).clamp(min=1))[:, None, None]).sum(0)
    return heat / heat.max().clamp(min=1e-12)


def plot_attention(
    file: File,
    question: str,
    answers: Sequence[tuple[str, float]],
    boxes: Tensor,
    weights: Tensor,
    path: Path,
) -> None:
    if path.suffix.lower() not in FORMATS or path.resolve() == file.path.resolve():
        raise InputError(f"--plot {path}: name a new file that ends in {', '.join(FORMATS)}.")
    picture = read_picture(file, SHOWN_SIZE)
    figure = Figure((9, 3.1), dpi=100, layout="constrained")
    figure.suptitle(textwrap.shorten(question, 100), parse_math=False, fontsize=14)
    plain, looked, bars = figure.subplots(1, 3, width_ratios=[1, 1, 0.7])
    for axes in (plain, looked):
        axes.imshow(picture)
        axes.set_axis_off()
    shade = np.zeros((MAP_SIDE, MAP_SIDE, 4))
    shade[..., 3] = 0.85 * (1 - attention_map(boxes, weights).numpy())
    looked.imshow(shade, extent=looked.images[0].get_extent(), interpolation="bicubic")

    shown = answers[:10] or [("not sure", 0.0)]
    drawn = bars.barh(range(len(shown)), [probability for _, probability in shown])
    bars.bar_label(drawn, fmt="%.2f", padding=3)
    bars.set_yticks(range(len(shown)), [answer[:24] for answer, _ in shown], parse_math=False)
    bars.set(xlim=(0, 1.15), xticks=[], ylim=(max(len(shown), 5) - 0.5, -0.5), frame_on=False)
    bars.tick_params(length=0)
    with replacing(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(temporary)
