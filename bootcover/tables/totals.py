"""A spreadsheet's closing row of sums, which would pass for one very large cluster."""

import re
from pathlib import Path

import pandas as pd

from bootcover.errors import BootcoverError

_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?", re.IGNORECASE)
_PERHAPS_TOTAL = re.compile(r"all|overall", re.IGNORECASE)  # also ordinary levels


def refuse_total_row(table: pd.DataFrame, path: Path) -> None:
    words = [cell for cell in table.iloc[-1] if isinstance(cell, str)] if len(table) > 2 else []
    word = next(filter(_TOTAL.fullmatch, words), None) or next(filter(_PERHAPS_TOTAL.fullmatch, words), None)
    if word is None:
        return
    numbers = table.select_dtypes("number")
    last, above = numbers.iloc[-1], numbers.iloc[:-1]
    is_sum = (last - above.sum()).abs() < 1e-3 * last.abs()
    if not _TOTAL.fullmatch(word):
        # One or two small numbers add up to another by chance.
        nothing_else = set(words) == {word} and (is_sum | last.isna()).all()
        is_sum &= nothing_else | ((above.abs() > 0).sum() > 2)
    if is_sum.any():
        raise BootcoverError(f"The last row of {path}, {word!r}, is the sum of the others. Remove it.")
