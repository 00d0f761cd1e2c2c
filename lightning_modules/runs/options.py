"""A function's typed signature as a command's options."""

import argparse
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, get_args, get_origin

import docstring_parser

from datamodules.errors import program


def call_with(function: Callable[..., Any], args: Sequence[str] | None = None) -> object:
    """Call a function with the options that its typed signature defines.

    Positional-only parameters are positional here too, and a list takes several values. Unlike
    jsonargparse, argparse reads no text as YAML, so a question such as "null" stays as typed.
    """
    documentation = docstring_parser.parse(function.__doc__ or "")
    purposes = {parameter.arg_name: parameter.description for parameter in documentation.params}
    parser = argparse.ArgumentParser(
        prog=None if args is None else f"{program()} {function.__name__.replace('_', '-')}",
        description=documentation.short_description,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parameters = inspect.signature(function).parameters
    for name, parameter in parameters.items():
        kind, *_ = get_args(parameter.annotation) or [parameter.annotation]
        options: dict[str, Any] = {"type": kind, "help": purposes[name]}
        if kind is bool:
            options = {"action": argparse.BooleanOptionalAction, "help": purposes[name]}
        elif get_origin(parameter.annotation) is Sequence:
            options["nargs"] = "+"
        elif get_origin(parameter.annotation) is Literal:
            options |= {"type": str, "choices": get_args(parameter.annotation)}
        if parameter.default is not parameter.empty:
            options["default"] = parameter.default
        elif parameter.kind is not parameter.POSITIONAL_ONLY:
            options["required"] = True
        parser.add_argument(
            name if parameter.kind is parameter.POSITIONAL_ONLY else f"--{name}", **options
        )
    given = vars(parser.parse_args(args))
    return function(*(given[name] for name in parameters))
