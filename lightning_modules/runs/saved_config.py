"""The config inside a checkpoint, which may name this project's classes and no others."""

import inspect
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any, get_args

import datamodules
import lightning_modules

_OWN = {
    f"{package.__name__}.{name}": getattr(package, name)
    for package in (datamodules, lightning_modules)
    for name in package.__all__
}


# Those that change the weights, so that a resumed run needs them. Each is a number or a name.
TRAINER_SETTINGS = (
    "precision",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "gradient_clip_algorithm",
    "max_steps",
    "max_epochs",
    "limit_train_batches",
    "val_check_interval",
)


def foreign_parts(config: dict[str, Any]) -> list[str]:
    """Whatever in a saved config a checkpoint of this project would not have by itself."""
    classes = [name for key in ("data", "model") for name in _foreign_classes(config.get(key))]
    return classes + [str(key) for key in config.get("trainer", ()) if key not in TRAINER_SETTINGS]


def _foreign_classes(described: Any) -> Iterator[str]:
    """What parsing this object's description would import from outside the project."""
    if described is None:
        return
    path = described.get("class_path") if isinstance(described, dict) else described
    if str(path) not in _OWN or not isinstance(described, dict):
        yield str(path)
        return
    if described.keys() != {"class_path", "init_args"}:
        yield f"{path} with {sorted(described)}"
        return
    objects = set(_object_arguments(_OWN[str(path)]))
    for name, value in described["init_args"].items():
        if name.partition(".")[0] in objects or "." in name:
            yield from _foreign_classes(value) if name in objects else [name]


def _object_arguments(cls: type) -> Iterator[str]:
    """The arguments that take an object by `class_path`. The parser imports a bare string too."""
    for parent in cls.__mro__:
        for name, parameter in inspect.signature(parent.__init__).parameters.items():  # type: ignore[misc]
            for kind in get_args(parameter.annotation) or [parameter.annotation]:
                package = getattr(kind, "__module__", "").partition(".")[0]
                if package in ("datamodules", "lightning_modules") and not is_dataclass(kind):
                    yield name
