"""Each command at a usual size and at ten times that: python -m benchmarks.scaling --help"""

import base64
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import generated
from benchmarks.jobs import config
from benchmarks.speed import common
from benchmarks.timing import Measured, measure
from lightning_modules.runs.options import call_with
from lightning_modules.study.tables import as_markdown

QUESTIONS, ANSWERS = 20_000, 3000
PHOTOGRAPHS, IMPORTED_IMAGES, GENOME_IMAGES = 40, 500, 300
REGION_SIZE = 256  # Small, so that the network's own cost hides little of the rest


def _questions(work: Path, scale: int, answers: int) -> Iterator[tuple[str, Measured]]:
    counts = {"train": QUESTIONS * scale, "val": QUESTIONS * scale // 2}
    names = generated.write_vqa(work, counts, answers=2 * answers)
    store = generated.write_store(work / "features.h5", names, 36, REGION_SIZE)
    data = f"--data.root={work}", f"--data.features={store}", f"--data.max_answers={answers}"
    fit = "fit", "--model=Supervised", "--data=VQAv2DataModule", "--model.schedule.validations=1"
    yield "fit", (fitted := measure(*fit, *data, *common(work, 20)))
    checkpoint = Path(fitted.output.strip())
    yield "test", measure("test", "--ckpt_path", checkpoint)
    if answers == ANSWERS:
        yield "predict", measure("predict", "--ckpt_path", checkpoint)
        yield "report", measure("report", checkpoint.parent, "--output", work / "report")
        yield "check", measure("check", "--ckpt_path", checkpoint)


def _photographs(work: Path, scale: int) -> Iterator[tuple[str, Measured]]:
    """With the default models, and the open-vocabulary network."""
    generated.write_photographs(work / "images", images := PHOTOGRAPHS * scale)
    chance = np.random.default_rng(0)
    asked = generated.questions(chance, 10 * images), generated.zipf(chance, "a", 50, 10 * images)
    rows = (f"{n % images}.jpg,{q},{a}\n" for n, (q, a) in enumerate(zip(*asked, strict=True)))
    (table := work / "questions.csv").write_text("image,question,answer\n" + "".join(rows))
    fit = "fit", config("da_custom"), config("methods/target_only"), "--trainer.max_steps=20"
    data = f"--data.source={table}", f"--data.target={table}", f"--data.cache_dir={work / '.cache'}"
    fitted = measure(*fit, *data, f"--trainer.default_root_dir={work / 'runs'}")
    yield "fit, from photographs", fitted
    yield "ask", measure("ask", "--checkpoint", fitted.output.strip(), "--questions", table)


def _imports(work: Path, scale: int) -> Iterator[tuple[str, Measured]]:
    regions = np.random.default_rng(0).random((36, generated.FEATURE_SIZE), np.float32)
    (work / "npz").mkdir()
    with (work / "features.tsv").open("wb") as table:
        coded = b"\t".join(base64.b64encode(a.tobytes()) for a in (regions[:, :4], regions))
        for image in range(IMPORTED_IMAGES * scale):
            table.write(b"%d\t640\t480\t36\t%s\n" % (image, coded))
            np.savez(
                work / "npz" / str(image), x=regions, bbox=regions[:, :4], image_w=1, image_h=1
            )
    for name, given in (("TSV", "features.tsv"), (".npz", "npz")):
        output = f"--output={work / given}.h5"
        yield f"import-features, {name}", measure("import-features", work / given, output)


def _tasks(work: Path, scale: int) -> Iterator[tuple[str, Measured]]:
    generated.write_visual_genome(work, GENOME_IMAGES * scale)
    yield "tasks", measure("tasks", "--visual_genome", work, "--cache_dir", work / ".cache")


def _at(scale: int) -> dict[str, Measured]:
    measured: dict[str, Measured] = {}
    for part in (
        lambda work, scale: _questions(work, scale, ANSWERS),
        _photographs,
        _imports,
        _tasks,
    ):
        with tempfile.TemporaryDirectory() as folder:
            measured |= part(Path(folder), scale)
    return measured


def scaling() -> None:
    """Print each command's seconds and private memory, from the start of Python."""
    small, large = _at(1), _at(10)
    with tempfile.TemporaryDirectory() as folder:
        for name, measured in _questions(Path(folder), 1, 10 * ANSWERS):
            small[key := f"{name}, by answers"], large[key] = small[name], measured
    rows = [
        {"command": name}
        | {
            size: f"{one[name].seconds:.1f} s, {one[name].peak_gb:.1f} GB"
            for size, one in (("usual", small), ("ten times", large))
        }
        for name in small
    ]
    print(as_markdown(rows))


if __name__ == "__main__":
    call_with(scaling)
