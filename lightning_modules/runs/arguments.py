"""Command lines as people type them, and the parser's complaints in one line."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from datamodules.cache import cache_folder
from datamodules.description import describe
from datamodules.readers.detect import as_dataset
from lightning_modules.runs.shipped import located

_DATASETS = ("--data.source", "--data.target", "--data.dataset", "--data.vqa")
_TAKE_A_VALUE = (*_DATASETS, "--data.visual_genome", "--config", "-c")

# What the parser says about the alternatives that were not meant.
_BESIDE_THE_POINT = re.compile(
    r"Does not validate|Subtypes:|Errors:|Given value|Expected a <class '(NoneType|list)'>"
    r"|Problem with|Not of type Path: .* not (NestedArg|Namespace|dict)|Expected a path but"
)


def tidied(args: Sequence[str]) -> list[str]:
    """The first config first, and a dataset's bare folder as its `root` where settings follow."""
    joined: list[str] = []
    for arg in args:
        if joined and joined[-1] in _TAKE_A_VALUE:
            joined[-1] += f"={arg}"
        else:
            joined.append(arg)
    for position, arg in enumerate(joined):
        option, _, value = arg.partition("=")
        if option in ("--config", "-c") and value.startswith(("configs/", "configs\\")):
            joined[position] = f"{option}={located(value)}"
        if not (value and os.path.exists(value)):  # noqa: PTH110 (Path raises on a long value)
            continue
        if option == "--data.visual_genome":
            # Under the same class, the parser keeps the config's other settings.
            place = {"root": value, "images": None, "features": None}
            dataset = {"class_path": "datamodules.VisualGenome", "init_args": place}
            joined[position] = f"{option}={json.dumps(dataset)}"
        elif option in _DATASETS and any(a.startswith(f"{option}.") for a in joined[position:]):
            dataset = describe(as_dataset(Path(value), cache_folder(None)))
            joined[position] = f"{option}={json.dumps(dataset)}"
    first = next((arg for arg in joined if arg.startswith(("--config=", "-c="))), None)
    if first:
        joined.insert(0, joined.pop(joined.index(first)))
    return joined


def one_line(complaint: str) -> str:
    """The key and the innermost cause, out of the parser's account of every type that it tried."""
    key = ".".join(re.findall(r'Parser key "([^"]+)"', complaint))
    lines = (line.strip(" -") for line in complaint.splitlines() if "Parser key" not in line)
    cause = " ".join(line for line in lines if line and not _BESIDE_THE_POINT.match(line))
    if required := re.search(r"arguments are required: (.*)", cause):
        options = (f"--{key}.{name}" for name in required[1].split(", "))
        return f"Give {' and '.join(options)}."
    if name := re.search(r"dot import path string: (\w+)$", cause):
        return f"`{key}` has no class {name[1]}. Check its spelling, or put its module before it."
    if module := re.search("No module named '(.+?)'", cause):
        return f"In `{key}`: there is no module {module[1]}. Add its folder to PYTHONPATH."
    if re.search("Not a valid subclass|dot import path|is abstract", cause):
        return (
            f"`{key}` needs a class. Give a whole config such as configs/da_custom.yaml first, and "
            "then overlays and options such as --data.target DIR."
        )
    return f"In `{key}`: {cause}" if key else cause
