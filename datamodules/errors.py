"""The one error that the command line prints without a traceback."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path


class InputError(ValueError):
    """A fault in the user's files or settings. The message names the place and the way out."""


def program() -> str:
    """What the user typed to start the product."""
    return "vqa-transfer" if Path(sys.argv[0]).stem == "vqa-transfer" else "cli.py"


def check_all(checks: Mapping[str, Callable[[], object]]) -> None:
    """Run each option's check, and raise one error with all the faults."""
    faults: dict[str, str] = {}
    for option, check in checks.items():
        try:
            check()
        except InputError as error:
            faults.setdefault(str(error), f"[{option}] {error}")
    if faults:
        raise InputError("\n".join(sorted(faults.values())))


def some_of(items: Sequence[object], shown: int = 3) -> str:
    """List the first few items and count the rest.

    >>> some_of(["a", "b", "c", "d", "e"])
    'a, b, c and 2 more'
    """
    listed = ", ".join(str(item) for item in items[:shown])
    return listed if len(items) <= shown else f"{listed} and {len(items) - shown:,} more"
