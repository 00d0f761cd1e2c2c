"""`cli.py demo`: the whole product on generated data, in a few minutes."""

import logging
import os
import shlex
import sys
from pathlib import Path

from datamodules.cache import built_once
from datamodules.errors import program
from datamodules.shapes import write_vizwiz, write_vqa
from lightning_modules.runs.evaluate import Test
from lightning_modules.runs.fit import Fit
from lightning_modules.runs.shipped import CONFIGS

log = logging.getLogger(__name__)


def demo(output: Path = Path("demo"), backbone: str | None = None) -> None:
    """Draw a small two-domain dataset, adapt a model to it and print the test score.

    Args:
        output: Receives the data, the cache and the run.
        backbone: A vision model, by name or folder, in place of the demo's ResNet-18.
    """
    data = output / "generated"

    def draw(done: Path) -> None:
        log.info("Drawing a generated dataset of coloured shapes into %s", data)
        write_vqa(data / "vqa", {"train": 500, "val": 50})
        write_vizwiz(data / "vizwiz", {"train": 400, "val": 150, "test": 300})
        done.touch()

    built_once(data / ".complete", draw)
    arguments = [
        f"--config={CONFIGS / 'da_vizwiz.yaml'}",
        f"--config={CONFIGS / 'overlays' / 'demo.yaml'}",
        f"--data.source.root={data / 'vqa'}",
        f"--data.target.root={data / 'vizwiz'}",
        f"--data.cache_dir={output / 'cache'}",
        "--data.word_vectors=null",
        f"--trainer.default_root_dir={output / 'runs'}",
        *([f"--data.backbone={backbone}"] if backbone else []),
    ]
    checkpoint = Fit(arguments).execute()
    scores = Test([f"--ckpt_path={checkpoint}"]).execute()
    constant = scores["best_constant"]
    print(
        "This data is generated: drawn shapes in the VQA v2 and VizWiz layouts. The score shows\n"
        "that the product works, not how it does on those datasets.\n\n"
        f"Test score:            {scores['overall']:5.1f}\n"
        f"Best constant answer:  {constant['score']:5.1f}  ({constant['answer']})\n\n"
        "Ask the model yourself:\n"
        f"  {shlex.join(_example_command(checkpoint, data))}"
    )


def _example_command(checkpoint: Path, data: Path) -> list[str]:
    image = data / "vizwiz" / "test" / "VizWiz_test_00000000.jpg"
    options = ["--checkpoint", os.path.relpath(checkpoint), "--image", str(image)]
    python = [os.path.relpath(sys.executable)] if program().endswith(".py") else []
    return [*python, program(), "ask", *options, "--question", "What color is this?"]
