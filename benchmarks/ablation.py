"""The open-vocabulary recipe without each of its parts: python -m benchmarks.ablation --help"""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.adaptation import Study
from benchmarks.jobs import Job, run_all
from lightning_modules.runs.options import call_with
from lightning_modules.study.tables import as_markdown

NETWORK = "model.network"
ONE_MEMBER: dict[str, object] = {f"{NETWORK}.members": 1}  # Halves the time of the other rows
WITHOUT: dict[str, dict[str, object]] = {
    "nothing": {f"{NETWORK}.members": 2},
    "second_member": {},
    "word_matching": {f"{NETWORK}.match_size": 0, f"{NETWORK}.pointing": 0},
    "direct_path": {f"{NETWORK}.region_weight": 0},
    "question_encoder": {f"{NETWORK}.encode_questions": "false"},
    "regions": {"pretrain_model": "null", "source_model.replay": 0, "model.replay": 0},
    "box_questions": {"data.box_questions": "false"},
    "count_prior": {f"{NETWORK}.prior_weight": 0},
    "source_and_alignment": {
        f"model.{weight}": 0 for weight in ("gamma_c", "lambda_j", "lambda_mm", "lambda_adv")
    },
}


def ablation(
    data: Path,
    work: Path = Path("runs/ablation"),
    parts: Sequence[str] = tuple(WITHOUT),
    seed: int = 0,
    processes: int | None = None,
) -> None:
    """Print validation scores on COCO, and on DAQUAR from an eighth of its images.

    Args:
        data: The folder with coco/ and daquar/.
        work: Keeps the runs. The same command continues where it stopped.
        parts: Which to leave out, one at a time.
        seed: Seeds every stage, and the draw of the images.
        processes: Runs at a time. The default is one a core.
    """
    study = Study(data, work)
    jobs = {
        part: Job(
            study.arguments("best", ONE_MEMBER | WITHOUT[part], "1/8", seed), study.work, "validate"
        )
        for part in parts
    }
    results = run_all(jobs.values(), processes)
    rows = [
        {"without": part.replace("_", " "), "COCO": source["overall"]}
        | source["by_answer_type"]
        | {"DAQUAR, 1/8": results[job]["overall"]}
        for part, job in jobs.items()
        for source in [job.scores("source")]
    ]
    print(as_markdown(rows))


if __name__ == "__main__":
    call_with(ablation)
