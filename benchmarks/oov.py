"""Noh et al. 2019's comparison on real photographs: python -m benchmarks.oov --help"""

import json as json_format
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.figure import Figure

from benchmarks.jobs import Job, config, run_all
from datamodules.cache import write_text
from lightning_modules.runs.options import call_with
from lightning_modules.study.tables import as_markdown

DRAWS = 4
MODELS = {
    "proposed": ("transfer_oov", None),
    "separable": ("transfer_oov", "separable"),
    "description_only": ("transfer_oov", "description_only"),
    "wordnet_only": ("transfer_oov", "wordnet_only"),
    "standard": ("transfer_oov", "standard"),
    "answer_embedding": ("transfer_oov", "answer_embedding"),
    "two_classifiers": ("transfer_mixed", None),
    "best": ("open_oov", None),
}
NEW_WORDS = "best, on new words"
FROM_SCRATCH = ("standard", "answer_embedding")
COLUMNS = ("unseen", "object", "attribute", "seen_visual", "seen")

# Unseen answers on VQA v2, from the authors' logs at their last step.
AUTHORS = {
    "proposed": 48.0,
    "separable": 44.7,
    "description_only": 46.3,
    "wordnet_only": 44.9,
    "standard": 0.0,
    "answer_embedding": 3.5,
    "two_classifiers": 41.6,
}


def oov(
    data: Path,
    json: Path,
    work: Path = Path("runs/oov"),
    models: Sequence[str] = tuple(MODELS),
    processes: int | None = None,
) -> None:
    """Train and test each model on four draws that hold out each visual word once.

    In the JSON, `seen` is the score on the visual words that were not held out.
    `best.new_words` is that on words which are held out of pretraining too, and added at test.

    Args:
        data: The folder with coco/, which holds questions and Visual Genome's files.
        json: Receives each model's test scores, one a draw.
        work: Keeps the runs and the plot. The same command continues where it stopped.
        models: `proposed` is the paper's model, and `best` the open-vocabulary recipe.
        processes: Runs at a time. The default is one a core.
    """
    coco = data.resolve() / "coco"

    def job(model: str, draw: int, *options: str) -> Job:
        base, baseline = MODELS[model]
        configs = [base, *["overlays/few_regions"] * (model != "best")]
        configs += [f"baselines/{baseline}"] if baseline else []
        places = f"--data.dataset={coco}", f"--data.visual_genome.root={coco}"
        split = "--data.test_on=mixed", f"--data.draw={draw}", f"--data.draws={DRAWS}"
        longer = ["--model.schedule.epochs=8"] if model in FROM_SCRATCH else []
        arguments = *map(config, configs), f"--name={model}", *places, *split, *longer, *options
        return Job(arguments, work.resolve())

    jobs = {model: [job(model, draw) for draw in range(DRAWS)] for model in models}
    if "best" in models:
        jobs[NEW_WORDS] = [job("best", draw, "--data.new_words=true") for draw in range(DRAWS)]
    results = run_all((row[draw] for draw in range(DRAWS) for row in jobs.values()), processes)
    scores = {
        model: {key: [results[one][key] for one in row] for key in COLUMNS}
        for model, row in jobs.items()
    }
    brief = {m: {"unseen": scores[m]["unseen"], "seen": scores[m]["seen_visual"]} for m in models}
    if "best" in models:
        brief["best"]["new_words"] = scores[NEW_WORDS]["unseen"]
    write_text(json, json_format.dumps(brief, indent=2))
    rows = [
        {"model": model}
        | {key: f"{fmean(values):.1f} ± {stdev(values):.1f}" for key, values in row.items()}
        | {"authors' unseen": AUTHORS.get(model, "")}
        for model, row in scores.items()
    ]
    print(as_markdown(rows))
    _plot({model: row["unseen"] for model, row in scores.items()}, work / "unseen.png")


def _plot(unseen: dict[str, list[float]], path: Path) -> None:
    figure = Figure((7.5, 3.8), dpi=120, layout="constrained")
    axes, lines = figure.subplots(), range(len(unseen))
    means = list(map(fmean, unseen.values()))
    axes.barh([n - 0.2 for n in lines], means, 0.4, label="here: COCO sample (dots are draws)")
    theirs = [AUTHORS.get(model, 0) for model in unseen]
    axes.barh([n + 0.2 for n in lines], theirs, 0.4, color="silver", label="authors: VQA v2")
    for line, draws in enumerate(unseen.values()):
        axes.plot(draws, [line - 0.2] * len(draws), "k.")
    axes.set_yticks(lines, list(unseen))
    axes.invert_yaxis()
    axes.set_xlabel("score on unseen answers")
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path)


if __name__ == "__main__":
    call_with(oov)
