"""The one error that the command line prints without a traceback."""

from collections.abc import Sequence


class InputError(ValueError):
    """A fault in the user's files or settings. The message names the place and the way out."""


def some_of(items: Sequence[object], shown: int = 3) -> str:
    """List the first few items and count the rest.

    >>> some_of(["a", "b", "c", "d", "e"])
    'a, b, c and 2 more'
    """
    listed = ", ".join(str(item) for item in items[:shown])
    return listed if len(items) <= shown else f"{listed} and {len(items) - shown:,} more"
