"""vqa-transfer: visual question answering for domains with few labels."""

import argparse
import json
import logging
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from typing import Any

from datamodules.errors import InputError

# Each command is imported only when it runs, since torch and Lightning take seconds to load.
COMMANDS = {
    "demo": ("lightning_modules.runs.demo:demo", "train and test on a small generated dataset"),
    "fit": ("lightning_modules.runs.fit:Fit", "train a model from a config"),
    "validate": ("lightning_modules.runs.evaluate:Validate", "score a checkpoint for tuning"),
    "test": ("lightning_modules.runs.evaluate:Test", "report a checkpoint's VQA score"),
    "predict": ("lightning_modules.runs.evaluate:Predict", "write a submission file"),
    "ask": ("lightning_modules.answering:ask", "answer questions about images"),
    "score": ("datamodules.scoring.submission:score", "score a submission file"),
    "extract": ("datamodules.features.extraction:extract", "turn images into a feature store"),
}


def call_with(function: Callable[..., Any], args: Sequence[str]) -> object:
    """Call a function with the options that its typed signature defines."""
    from jsonargparse import ArgumentParser

    parser = ArgumentParser(prog=f"cli.py {function.__name__}", exit_on_error=False)
    parser.add_function_arguments(function, as_positional=False)
    return function(**parser.parse_args(args).as_dict())


def run(args: Sequence[str]) -> object:
    """Run one command and return its result. Bad input raises InputError."""
    parser = argparse.ArgumentParser("cli.py", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    name = parser.parse_args(args[:1] or ["--help"]).command
    command = pkgutil.resolve_name(COMMANDS[name][0])
    try:
        if isinstance(command, type):
            return command(args[1:]).execute()
        return call_with(command, args[1:])
    except argparse.ArgumentError as error:
        raise InputError(f"{error}\n`cli.py {name} --help` lists the options.") from error


def main(args: Sequence[str] | None = None) -> None:
    logging.basicConfig(format="%(message)s")
    is_first_rank = all(os.environ.get(key, "0") == "0" for key in ("LOCAL_RANK", "NODE_RANK"))
    for package in ("datamodules", "lightning_modules"):
        logging.getLogger(package).setLevel(logging.INFO if is_first_rank else logging.ERROR)
    try:
        result = run(sys.argv[1:] if args is None else args)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    if result is not None:
        print(json.dumps(result, indent=2) if isinstance(result, dict) else result)


if __name__ == "__main__":
    main()
