"""An object's settings as plain values, in the form that a config file gives them."""

import inspect
from collections.abc import Iterator
from dataclasses import asdict, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any


def settings_of(instance: object) -> dict[str, Any]:
    """The constructor's arguments, read back from the attributes of the same names.

    `**settings` leads on to the parent's arguments, less the first if the class supplies it.
    """
    names: list[str] = []
    supplied = getattr(instance, "supplied_arguments", ())
    for cls in type(instance).__mro__[:-1]:
        if "__init__" in vars(cls):
            _, *parameters = inspect.signature(vars(cls)["__init__"]).parameters.values()
            names += [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
    return {name: getattr(instance, name) for name in names if name not in supplied}


def describe(value: object) -> Any:
    """Paths become strings, and objects a `class_path` with `init_args`."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, dict):
        return {key: describe(item) for key, item in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return describe(asdict(value))
    return {"class_path": _class_path(type(value)), "init_args": describe(settings_of(value))}


def _class_path(cls: type) -> str:
    """By the package's own name for the class, which outlives a move to another file."""
    package = cls.__module__.partition(".")[0]
    exported = getattr(import_module(package), cls.__name__, None) is cls
    return f"{package if exported else cls.__module__}.{cls.__name__}"


def flattened(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value under the dotted key that the command line has for it."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from flattened(value, prefix if key == "init_args" else f"{prefix}{key}.")
        else:
            yield prefix + key, value
