"""What a checkpoint and a command line must have in common for a run to go on."""

import inspect
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datamodules
import lightning_modules
from datamodules.description import flattened
from datamodules.errors import InputError, some_of
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.runs.folders import LAST
from lightning_modules.stage import Stage

# These may change with the machine. The stage compares what the files hold.
_PLACES = (
    ".root",
    ".images",
    "features",
    ".detector",
    ".backbone",
    ".word_vectors",
    ".cache_dir",
    ".num_workers",
    ".start_from",
)


def require_same_run(checkpoint: Checkpoint, config: dict[str, Any]) -> None:
    if "optimizer_states" not in checkpoint.content:
        raise InputError(
            f"{checkpoint.path} holds weights only. Resume from the run's {LAST}, or start a "
            "new run from these weights with --model.start_from."
        )
    saved, given = (dict(flattened(one)) for one in (checkpoint.facts["config"], config))
    changed = [
        f"{key} is {given[key]}, not {value}"
        for key, value in saved.items()
        if given.get(key, value) != value
        and not key.startswith("trainer.")
        and not key.endswith(_PLACES)
    ]
    if changed:
        raise InputError(
            f"{checkpoint.path} cannot be resumed with other settings: {some_of(changed)}. Give "
            "--ckpt_path alone, or start a new run from its weights with --model.start_from."
        )


def code_of(stages: Sequence[Stage]) -> list[int]:
    """Checksums of the project and of a user's own method: edited code makes another run."""
    packages = (
        Path(inspect.getfile(package)).parent for package in (datamodules, lightning_modules)
    )
    files = [file for package in packages for file in sorted(package.rglob("*.py"))]
    modules = {type(part).__module__ for stage in stages for part in stage.modules()}
    own = (getattr(sys.modules[name], "__file__", None) for name in sorted(modules))
    return [zlib.crc32(Path(file).read_bytes()) for file in filter(None, [*files, *own])]
