"""Speed and memory, against plain PyTorch in the same run: python -m benchmarks.speed --help"""

import json as json_format
import math
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import orjson
import torch

from benchmarks import extraction, generated, plain
from benchmarks.jobs import config
from benchmarks.timing import in_new_process, measure
from datamodules.cache import write_text
from datamodules.errors import InputError
from datamodules.hardware import best_device, has_bf16
from lightning_modules.runs.options import call_with

VQA_QUESTIONS = {"train": 443_757, "val": 214_354}
VQA_IMAGES = 204_721  # With those of test
BATCH, IMAGE_BYTES = 512, 37 * generated.FEATURE_SIZE * 2
PEER_SIZES = {"question_size": 1024, "attention_size": 1024, "fused_size": 1024}
PEER_SIZES |= {"classifier_size": 2048, "grid_size": 0}

ON_GPU = torch.cuda.is_available()
LONGER = 13 if ON_GPU else 1  # Times the steps, which makes training three epochs

Figures = dict[str, float | None]


def common(work: Path, steps: int) -> list[str]:
    """Random word vectors have GloVe's size, and need no download."""
    places = f"--data.cache_dir={work / 'cache'}", f"--trainer.default_root_dir={work / 'runs'}"
    return [*places, "--data.word_vectors=null", f"--trainer.max_steps={steps}"]


def training(work: Path) -> Figures:
    """All of VQA v2's questions, and as many of its images as the disk has room for."""
    names = generated.write_vqa(root := work / "vqa", VQA_QUESTIONS)
    room = int(shutil.disk_usage(work).free - 4e9) // IMAGE_BYTES
    if room < len(names):
        raise InputError(f"{work} needs {len(names) * IMAGE_BYTES / 1e9 + 4:.0f} GB. Set --work.")
    names += [f"unasked_{number}.jpg" for number in range(min(room, VQA_IMAGES) - len(names))]
    store = generated.write_store(work / "vqa.h5", names, regions=36)
    fit = [
        *("fit", "--model=Supervised", "--data=VQAv2DataModule", f"--data.root={root}"),
        *(f"--data.features={store}", f"--data.batch_size={BATCH}", "--data.max_answers=3129"),
        *(f"--model.network.{name}={size}" for name, size in PEER_SIZES.items()),
        "--model.schedule.validations=1",
    ]
    cold = measure(*fit, *common(work, 5))
    generated.forget(store)
    warm = measure(*fit, *common(work, 200 * LONGER))
    ours = BATCH * warm.steps_per_second
    float32 = BATCH * in_new_process(plain.train, BATCH, 5 + LONGER, False)
    bf16 = preloaded = None
    if has_bf16(best_device()):
        bf16 = BATCH * in_new_process(plain.train, BATCH, 9 + LONGER, True)
    if ON_GPU:  # There, the baseline mostly waits for its loader.
        preloaded = BATCH * in_new_process(plain.train, BATCH, 90, False, True)
    return {
        "train_vs_float32": ours / float32,
        "train_equal_precision": ours / (bf16 or float32),
        "train_vs_preloaded_float32": preloaded and ours / preloaded,
        "peak_gb": max(cold.peak_gb, warm.peak_gb),
        "first_step_s": warm.step_ends[0],
        "first_step_without_cache_s": cold.step_ends[0],
        "store_gb": store.stat().st_size / 1e9,
        "train_per_s": ours,
        "train_float32_per_s": float32,
        "train_bf16_per_s": bf16,
        "vqa_epoch_s": VQA_QUESTIONS["train"] / ours,
    }


def adaptation(work: Path) -> Figures:
    """Less than an epoch of either dataset, so that the features come from the disk."""
    sizes = {"vqa": {"train": 40_000, "val": 100}, "vizwiz": {"train": 13_000, "val": 100}}
    fit = ["fit", config("da_vizwiz"), "--source_model=null", "--trainer.limit_val_batches=0"]
    for role, name in (("source", "vqa"), ("target", "vizwiz")):
        write = generated.write_vqa if name == "vqa" else generated.write_vizwiz
        store = generated.write_store(work / f"{name}.h5", write(work / name, sizes[name]), 100)
        fit += [f"--data.{role}.root={work / name}", f"--data.{role}.features={store}"]
    ours = measure(*fit, *common(work, 100 * LONGER)).steps_per_second
    for name in sizes:
        generated.forget(work / f"{name}.h5")
    ungrouped = measure(*fit, "--data.source_questions_per_image=1", *common(work, 40 * LONGER))
    float32 = in_new_process(plain.adapt, 128, 3 + LONGER)
    return {
        "adapt_vs_float32": ours / float32,
        "adapt_ungrouped_vs_float32": ungrouped.steps_per_second / float32,
        "adapt_steps_per_s": ours,
    }


def pretraining(work: Path) -> Figures:
    images = 128
    generated.write_visual_genome(work, 3000)
    store = generated.write_store(work / "regions.h5", [f"{n}.jpg" for n in range(3000)], 36)
    fit = [
        *("fit", config("pretrain_vg"), "--data.vqa=null", "--data.keep_evaluation_images=true"),
        *(f"--data.visual_genome.root={work}", f"--data.visual_genome.features={store}"),
        *(f"--data.batch_size={images}", "--trainer.limit_val_batches=0"),
    ]
    ours = measure(*fit, *common(work, 24 * LONGER)).steps_per_second
    float32 = in_new_process(plain.pretrain, images, 2 + LONGER)
    return {"pretrain_vs_float32": ours / float32, "pretrain_steps_per_s": ours}


def extracting(work: Path) -> Figures:
    generated.write_photographs(folder := work / "images", 192 * LONGER)
    ours, bare = in_new_process(extraction.ours_and_bare, folder, work / "images.h5")
    float32 = in_new_process(extraction.model_card, folder, 32)
    return {
        "extract_vs_plain": ours / float32,
        "extract_vs_bare": ours / bare,
        "extract_per_s": ours,
    }


def scoring(work: Path) -> Figures:
    """From the start of Python to the printed score."""
    generated.write_vqa(work, {"val": (count := VQA_QUESTIONS["val"])})
    answers = ({"question_id": n, "answer": f"a{math.isqrt(n % 5000)}"} for n in range(count))
    (predictions := work / "predictions.json").write_bytes(orjson.dumps(list(answers)))
    annotations = work / "v2_mscoco_val2014_annotations.json"
    scored = measure("score", "--annotations", annotations, "--predictions", predictions)
    return {
        "score_per_s": count / scored.seconds,
        "help_s": measure("--help").seconds,
        "score_help_s": measure("score", "--help").seconds,
    }


PARTS = {part.__name__: part for part in (training, adaptation, pretraining, extracting, scoring)}


def speed(json: Path, work: Path | None = None, parts: Sequence[str] = tuple(PARTS)) -> None:
    """Time each command on generated inputs of the real sizes, beside its plain version.

    Args:
        json: Receives the figures.
        work: Where the temporary files go: 23 to 35 GB, on a disk. The default is the system's.
        parts: Which to measure.
    """
    figures: Figures = {}
    for name in parts:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            measured = PARTS[name](Path(folder))
        figures |= {key: value and round(value, 2) for key, value in measured.items()}
        write_text(json, json_format.dumps(figures, indent=2))
    print(json_format.dumps(figures, indent=2))


if __name__ == "__main__":
    call_with(speed)
