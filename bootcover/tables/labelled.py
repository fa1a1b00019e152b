"""The data files of Stata and SPSS, whose numbers may have labels, or a format that makes them times."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.tables.kinds import Level, categories
from bootcover.tables.labels import NUMBER, label
from bootcover.tables.units import UNITS, instants, spans, with_units

# A year (%ty) is its own number, and business days (%tb) and generic times (%tg) are plain counts.
_STATA_TIME = re.compile(r"%-?(?:t([cCdwmqh])|d)")
_SPSS_MONTHS = {"MOYR": 1, "QYR": 3}
_SPSS_DAYS = ("DATE", "ADATE", "EDATE", "JDATE", "SDATE", "WKYR")
_FIRST_DAY, _LAST_DAY = np.datetime64("0001-01-01"), np.datetime64("9999-12-31")


def read_labelled(path: Path, ids: Collection[str], encoding: str | None) -> pd.DataFrame:
    """Values that the file declares missing are missing."""
    import pyreadstat

    is_stata = path.suffix.lower() == ".dta"
    read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    table, about = read(str(path), encoding=encoding, disable_datetime_conversion=True)
    columns: dict[str, Any] = {}
    units: dict[str, str] = {}
    for name, column in table.items():
        storage, labels = about.readstat_variable_types[name], about.variable_value_labels.get(name)
        if storage != "string":
            column = column.astype({"float": np.float32}.get(storage, float if column.hasnans else None))
            shown = about.original_variable_types[name] or ""
            times, unit = (_stata_times if is_stata else _spss_times)(column.to_numpy(float), shown)
            if times is not None:
                columns[name] = times
                units |= {name: unit} if unit else {}
                continue
        # A few labels, as on the ends of a scale, leave a column numeric.
        if labels and (name.casefold() in ids or column.dropna().isin(list(labels)).all()):
            column = _labelled(column, labels, is_text=storage == "string")
        columns[name] = column
    return with_units(pd.DataFrame(columns, copy=False), units)


def _stata_times(counts: Floats, shown: str) -> tuple[np.ndarray | None, str | None]:
    if not (match := _STATA_TIME.match(shown)):
        return None, None
    if (unit := f"%t{match[1]}") not in UNITS:
        return instants(counts * (1e-3 if match[1] in ("c", "C") else 86_400), "1960-01-01"), None
    times = UNITS[unit].times(counts)
    # Stata lets any number have the format, such as a mean of months or 202001.
    is_period = (counts == np.floor(counts)) & (times >= _FIRST_DAY) & (times <= _LAST_DAY)
    return (times, unit) if (is_period | np.isnan(counts)).all() else (None, None)


def _spss_times(seconds: Floats, shown: str) -> tuple[np.ndarray | None, str | None]:
    """A month or a quarter is its first day, whichever of its days is stored."""
    shown = shown.rstrip("0123456789.")
    if shown in ("TIME", "DTIME", "MTIME"):
        return spans(seconds), "secs"
    if shown not in (*_SPSS_MONTHS, *_SPSS_DAYS, "DATETIME", "YMDHMS"):
        return None, None
    times = instants(seconds, "1582-10-14")
    if shown in _SPSS_MONTHS:
        return times.astype(f"datetime64[{_SPSS_MONTHS[shown]}M]").astype(times.dtype), None
    return (times.astype("datetime64[D]").astype(times.dtype) if shown in _SPSS_DAYS else times), None


def _labelled(column: pd.Series, labels: Mapping[Any, str], is_text: bool) -> pd.Categorical:
    """The labels, in the order of their codes. Two codes with one label stay apart."""
    labels = {code: text for code, text in labels.items() if isinstance(code, str) == is_text}  # not .a
    codes = sorted({*column.dropna().unique().tolist(), *labels})
    texts = [label(labels.get(code, "")) or label(code) for code in codes]
    uses = Counter(texts)
    names = [text + f" ({label(code)})" * (uses[text] > 1) for code, text in zip(codes, texts, strict=True)]
    # Where code 1 is labelled 2019, as by Stata's `encode`, neither is plainly the column's number.
    is_recoded = all(map(NUMBER.fullmatch, texts)) and list(map(float, texts)) != codes
    levels = [
        Level(name) if is_text or is_recoded else Level.of(name, code=float(code))
        for code, name in zip(codes, names, strict=True)
    ]
    return categories(pd.Index(codes).get_indexer(column), levels, ordered=True)
