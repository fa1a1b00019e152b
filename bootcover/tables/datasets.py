"""Files whose columns are typed already: Parquet, and the data files of Stata, SPSS and R."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bootcover.errors import BootcoverError
from bootcover.tables.headers import choose_table, count_named
from bootcover.tables.labels import label


def read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as stream:  # a stream, so that pandas never takes the path for a URL
        return pd.read_parquet(stream)


def read_labelled(path: Path, ids: Collection[str], encoding: str | None) -> pd.DataFrame:
    """A Stata or SPSS file. Values that it declares missing are missing."""
    import pyreadstat

    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    table, about = read(str(path), encoding=encoding)
    for name, labels in about.variable_value_labels.items():
        # A few labels, as on the ends of a scale, leave a column numeric.
        if name.casefold() in ids or table[name].dropna().isin(list(labels)).all():
            table[name] = _categories(table[name], labels)
    return table


def _categories(codes: pd.Series, labels: Mapping[Any, str]) -> pd.Series:
    """The labels, in the order of their codes. Two codes with one label stay apart."""
    in_order = sorted({*codes.dropna(), *labels}, key=lambda code: (isinstance(code, str), code))
    column = codes.astype(object).astype(pd.CategoricalDtype(pd.Index(in_order, dtype=object), ordered=True))
    uses = Counter(labels.values())
    names = {code: text if uses[text] == 1 else f"{text} ({label(code)})" for code, text in labels.items()}
    return column.cat.rename_categories(lambda code: names.get(code) or label(code))


def read_r(path: Path, wanted: Sequence[str], sheet: str | int | None, encoding: str | None) -> pd.DataFrame:
    """A data frame from an .rds or .RData file. No R code is run."""
    try:
        import rdata
    except ImportError:
        raise BootcoverError(f"Reading {path.name} needs rdata: pip install 'bootcover[rdata]'.") from None
    read = rdata.read_rds if path.suffix.lower() == ".rds" else rdata.read_rda
    classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "Date": _r_dates, "POSIXct": _r_times}
    with warnings.catch_warnings(action="ignore"):  # a class such as tibble is read as its parent
        content = read(path, constructor_dict=classes, default_encoding=encoding or "utf-8")
    objects = content if isinstance(content, dict) else {path.stem: content}
    tables = {str(name): _from_r(table) for name, table in objects.items() if isinstance(table, pd.DataFrame)}
    if not tables:
        raise BootcoverError(f"{path} holds no data frame. Save one with saveRDS() or save().")
    scores = {name: count_named(table.columns, wanted) for name, table in tables.items()}
    return tables[choose_table(path, scores, sheet, "data frame")]


def _from_r(table: pd.DataFrame) -> pd.DataFrame:
    """The second of a factor's two levels is R's success, and only an ordered categorical says so here."""
    table = table.reset_index(drop=True).rename(columns=str)
    for place, dtype in enumerate(table.dtypes):
        if isinstance(dtype, pd.CategoricalDtype) and table.iloc[:, place].nunique() == 2:
            table.isetitem(place, table.iloc[:, place].cat.as_ordered())
    return table


def _r_dates(days: Any, attributes: Mapping[str, Any]) -> np.ndarray:
    return _since_1970(days, 86_400)


def _r_times(seconds: Any, attributes: Mapping[str, Any]) -> Any:
    """With no zone of its own, R shows a time in the computer's."""
    zone = str(np.ravel(attributes.get("tzone", ""))[0]) or "tzlocal()"
    return pd.DatetimeIndex(_since_1970(seconds, 1), tz="UTC").tz_convert(zone).tz_localize(None).to_numpy()


def _since_1970(counts: Any, seconds_each: int) -> np.ndarray:
    milliseconds: np.ndarray = np.ma.filled(np.ma.asarray(counts, float), np.nan) * seconds_each * 1000
    return np.round(milliseconds).astype("datetime64[ms]")
