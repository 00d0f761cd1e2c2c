"""vqa-transfer: visual question answering for domains with few labels."""

import argparse
import errno
import io
import json
import logging
import os
import pkgutil
import sys
from collections.abc import Sequence

from datamodules.errors import InputError, program
from lightning_modules.runs.options import call_with

# Each command is imported only when it runs, since torch and Lightning take seconds to load.
COMMANDS = {
    "demo": ("lightning_modules.runs.demo:demo", "train and test on a small generated dataset"),
    "fit": ("lightning_modules.runs.fit:Fit", "train a model from a config"),
    "validate": ("lightning_modules.runs.evaluate:Validate", "score a checkpoint for tuning"),
    "test": ("lightning_modules.runs.evaluate:Test", "report a checkpoint's VQA score"),
    "predict": ("lightning_modules.runs.evaluate:Predict", "write a submission file"),
    "ask": ("lightning_modules.runs.ask:ask", "answer questions about images"),
    "score": ("datamodules.scoring.submission:score", "score a submission file"),
    "report": ("lightning_modules.study.report:report", "compare run folders in tables and plots"),
    "sweep": ("lightning_modules.study.sweep:sweep", "run a W&B sweep file without a server"),
    "tasks": ("lightning_modules.runs.tasks:tasks", "list word groups and their nearest questions"),
    "extract": ("datamodules.features.extraction:extract", "turn images into a feature store"),
    "import-features": (
        "datamodules.features.importing:import_features",
        "turn TSV, HDF5, .npz or .npy features into a store",
    ),
    "download": ("datamodules.download:download", "fetch an official dataset"),
    "check": ("lightning_modules.runs.check:Check", "summarise a dataset before training"),
}


def run(args: Sequence[str]) -> object:
    """Run one command and return its result. Bad input raises InputError."""
    parser = argparse.ArgumentParser(program(), description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    name = parser.parse_args(args[:1] or ["--help"]).command
    command = pkgutil.resolve_name(COMMANDS[name][0])
    return (
        command(args[1:]).execute() if isinstance(command, type) else call_with(command, args[1:])
    )


def main(args: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A terminal may lack an answer's script.
    logging.basicConfig(format="%(message)s")
    is_first_rank = all(os.environ.get(key, "0") == "0" for key in ("LOCAL_RANK", "NODE_RANK"))
    for package in ("datamodules", "lightning_modules"):
        logging.getLogger(package).setLevel(logging.INFO if is_first_rank else logging.ERROR)
    try:
        result = run(sys.argv[1:] if args is None else args)
    except InputError as error:
        sys.exit(f"error: {error}".replace("`cli.py ", f"`{program()} "))
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        sys.exit(f"error: {error}" + ". Make room, and run the same command again." * is_full)
    except KeyboardInterrupt:
        sys.exit(130)
    if result is not None:
        print(json.dumps(result, indent=2) if isinstance(result, dict) else result)


if __name__ == "__main__":
    main()
