"""The report's figures."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from lightning_modules.study.gap import MEASURES
from lightning_modules.study.tables import Rows


def _figure(rows: Rows, panels: int) -> tuple[Figure, list]:
    """Panels side by side, with a line for each row."""
    figure = Figure((3 + 3.2 * panels, 1.4 + 0.32 * len(rows)), dpi=130, layout="constrained")
    axes = list(figure.subplots(1, panels, sharey=True, squeeze=False)[0])
    several = len({row["fraction"] for row in rows}) > 1
    labels = [row["run"][:60] + (f" ({row['fraction']:g})" if several else "") for row in rows]
    axes[0].set_yticks(range(len(rows)), labels, parse_math=False)
    axes[0].set_ylim(len(rows) - 0.5, -0.5)
    for panel in axes:
        panel.grid(alpha=0.25)
    return figure, axes


def plot_scores(rows: Rows, path: Path) -> None:
    compared = [(n, row) for n, row in enumerate(rows) if row.get("difference") is not None]
    figure, axes = _figure(rows, 2 if compared else 1)
    spread = [row["spread"] or 0 for row in rows]
    axes[0].errorbar([row["score"] for row in rows], range(len(rows)), xerr=spread, fmt="o")
    axes[0].set_xlabel("score: mean and s.d. over seeds")
    for line, row in compared:
        axes[1].plot([row["low"], row["high"]], [line, line], color="C1")
        axes[1].plot(row["difference"], line, "o", color="C1")
    if compared:
        axes[1].axvline(0, color="grey")
        axes[1].set_xlabel("gain over the baseline, 95% interval")
    figure.savefig(path)


def plot_gap(rows: Rows, path: Path) -> None:
    figure, axes = _figure(rows, len(MEASURES))
    for panel, measure in zip(axes, MEASURES, strict=True):
        for offset, moment in ((-0.2, "before"), (0.2, "after")):
            values = [row[f"{measure}_{moment}"] for row in rows]
            panel.barh(np.arange(len(rows)) + offset, values, height=0.4, label=moment)
        panel.set_xlabel(measure.replace("_", " "))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    figure.savefig(path)
