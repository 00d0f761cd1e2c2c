"""`cli.py report`: run folders as tables and plots."""

import logging
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from datamodules.cache import write_text
from datamodules.errors import InputError
from datamodules.pair import DomainPair
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.runs.folders import new_folder
from lightning_modules.study.bootstrap import paired_interval
from lightning_modules.study.gallery import gallery
from lightning_modules.study.gap import MEASURES, domain_gap
from lightning_modules.study.plots import plot_gap, plot_scores
from lightning_modules.study.results import Group, Run, find_runs, group_runs
from lightning_modules.study.tables import Rows, as_csv, as_markdown, as_terminal

log = logging.getLogger(__name__)


def report(
    runs: Sequence[Path],
    /,
    baseline: str | None = None,
    output: Path | None = None,
    validation: bool = False,
    gap: bool = True,
) -> None:
    """Compare runs: scores over seeds, gains over a baseline, the domain gap, and predictions.

    Args:
        runs: Run folders, or folders that hold them. A run without a score is scored now.
        baseline: The run to compare with, by its name or its folder.
        output: The folder for the Markdown, CSV, plots and HTML. The default is runs/report_N.
        validation: Report validation scores, as when choosing among a sweep's trials.
        gap: Measure the domain gap, which needs both datasets' features.
    """
    groups = group_runs(find_runs(runs, validation))
    baselines = _baselines(groups, baseline) if baseline else []
    scores = [
        _score_row(group) | (_gain(group, baselines) if baselines else {}) for group in groups
    ]
    gaps = [row for group in groups if gap and (row := _gap_row(group))]

    folder = output or new_folder(Path("runs"), "report")
    title = "Validation scores" if validation else "Test scores"
    sections = [(title, "scores", scores, _readable_scores(scores), plot_scores)]
    if gaps:
        sections.append(
            ("Domain gap, before and after", "gap", gaps, _readable_gaps(gaps), plot_gap)
        )
    markdown, pages = [], []
    for title, name, rows, readable, plot in sections:
        write_text(folder / f"{name}.csv", as_csv(rows))
        plot(rows, folder / f"{name}.png")
        markdown.append(f"## {title}\n\n{as_markdown(readable)}\n\n![{title}]({name}.png)\n")
        print(f"{title}\n\n{as_terminal(readable)}\n")
    for number, group in enumerate(groups, 1):
        page = "predictions.html" if len(groups) == 1 else f"predictions_{number}.html"
        run, label = group.runs[0], f"{group.label}, fraction {group.fraction:g}"
        write_text(
            folder / page, gallery(label, run.predictions, run.evaluation.datamodule.dataset)
        )
        pages.append({"run": group.label, "fraction": group.fraction, "page": page})
    markdown.append(f"## Predictions with their images\n\n{as_markdown(pages)}\n")
    write_text(folder / "report.md", "\n".join(markdown))
    log.info("The report is in %s", folder)


def _baselines(groups: Sequence[Group], chosen: str) -> list[Group]:
    """The chosen experiment, at each fraction of the data that it was run with."""
    folder = Path(chosen).resolve()
    labels = {g.label for g in groups if any(run.folder == folder for run in g.runs)}
    labels = labels or {g.label for g in groups if chosen in (g.label, g.name)}
    labels = labels or {g.label for g in groups if g.name.endswith(f"-{chosen}")}
    if len(labels) != 1:
        known = ", ".join(sorted(labels or {group.label for group in groups}))
        raise InputError(f"--baseline {chosen} must name one of: {known}. Or give its run folder.")
    return [group for group in groups if group.label in labels]


def _questions(run: Run) -> list[tuple[str, str]]:
    return [(line["image"], line["question"]) for line in run.predictions]


def _scores(group: Group) -> np.ndarray:
    """(seeds, questions), from 0 to 100."""
    for run in group.runs:
        if _questions(run) != _questions(group.runs[0]):
            raise InputError(
                f"{run.folder} and {group.runs[0].folder} were scored on different questions. "
                "Run `cli.py test` on both again."
            )
    return 100 * np.array([[line["score"] for line in run.predictions] for run in group.runs])


def _score_row(group: Group) -> dict[str, Any]:
    means = _scores(group).mean(1).tolist()
    return {
        "run": group.label,
        "fraction": group.fraction,
        "seeds": len(means),
        "score": round(fmean(means), 2),
        "spread": round(stdev(means), 2) if len(means) > 1 else None,
    }


def _gain(group: Group, baselines: Sequence[Group]) -> dict[str, float | None]:
    """Against the baseline with the same share of the data, where the questions are the same."""
    questions = _questions(group.runs[0])
    for other in baselines:
        alike = other.fraction == group.fraction and _questions(other.runs[0]) == questions
        if alike and other is not group:
            differences = _scores(group).mean(0) - _scores(other).mean(0)
            interval = paired_interval(differences, [image for image, _ in questions])
            rounded = (round(float(value), 2) for value in (differences.mean(), *interval))
            return dict(zip(("difference", "low", "high"), rounded, strict=True))
    return dict.fromkeys(("difference", "low", "high"))


def _gap_row(group: Group) -> dict[str, Any] | None:
    """Means over seeds, for runs that began with a source model."""
    measured = []
    for run in group.runs:
        if not (source := run.folder / "source.ckpt").exists():
            return None
        pair = run.evaluation.datamodule
        assert isinstance(pair, DomainPair)
        try:
            before, after = (
                domain_gap(c.network, pair) for c in (Checkpoint(source), run.checkpoint)
            )
        except InputError as error:
            raise InputError(f"{error}\nTo report without the datasets, add --no-gap.") from error
        measured.append({"before": before, "after": after})
    return {"run": group.label, "fraction": group.fraction} | {
        f"{measure}_{moment}": round(fmean(one[moment][measure] for one in measured), 4)
        for measure in MEASURES
        for moment in ("before", "after")
    }


def _readable_scores(rows: Rows) -> Rows:
    def readable(row: dict[str, Any]) -> dict[str, Any]:
        spread = "" if row["spread"] is None else f" ± {row['spread']:.2f}"
        cells = {key: row[key] for key in ("run", "fraction", "seeds")}
        cells["score ± s.d."] = f"{row['score']:.2f}{spread}"
        if "difference" in row:
            gain = "{difference:+.2f} ({low:+.2f} to {high:+.2f})"
            cells["gain (95% interval)"] = "" if row["difference"] is None else gain.format(**row)
        return cells

    return list(map(readable, rows))


def _readable_gaps(rows: Rows) -> Rows:
    return [
        {"run": row["run"], "fraction": row["fraction"]}
        | {m: f"{row[f'{m}_before']:.3g} to {row[f'{m}_after']:.3g}" for m in MEASURES}
        for row in rows
    ]
