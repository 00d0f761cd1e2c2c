"""What a checkpoint and a command line must have in common for a run to go on."""

from typing import Any

from datamodules.description import flattened
from datamodules.errors import InputError, some_of
from lightning_modules.checkpoint import Checkpoint
from lightning_modules.runs.folders import LAST

# These may change with the machine. What the files hold is compared through the schema.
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
