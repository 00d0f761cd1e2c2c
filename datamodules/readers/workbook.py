"""The cells of an Excel workbook, as the text that Excel shows."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path
from typing import Any

from datamodules.errors import InputError

MAX_UNPACKED_BYTES = 2**30


def sheets(path: Path) -> Iterator[tuple[str, list[list[Any]]]]:
    """Each visible sheet's name and rows. A date, a time or a formula's error is not text."""
    import openpyxl  # Slow to import, and most tables are not workbooks.

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path} unpacks to more than 1 GB. Save it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # About styles that it does not know
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # Some programs write wrong ones.
                    yield sheet.title, [list(map(_shown, row)) for row in sheet.iter_rows()]
    except InputError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        LookupError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{path} is not a readable workbook ({error}). Save it as .xlsx, without a password."
        ) from error


def _shown(cell: Any) -> object:
    value = cell.value
    if cell.data_type == "e":
        return ValueError(value)
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return "" if value is None else value
    if not (form := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format or "")):
        return f"{value:.15g}"
    whole, decimals, percent = form.groups("")
    width = len(whole) + len(decimals) + bool(decimals)
    with localcontext(rounding=ROUND_HALF_UP):
        number = Decimal(f"{value:.15g}") * (100 if percent else 1)
        return f"{number:0{width}.{len(decimals)}f}{percent}"
