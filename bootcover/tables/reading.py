"""A DataFrame or a file as a table with the columns that the caller needs."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from bootcover.errors import BootcoverError, did_you_mean, require_choice
from bootcover.files import table_format
from bootcover.tables import cells, datasets, grids
from bootcover.tables.headers import choose_table, count_named
from bootcover.tables.names import require_unicode, respell
from bootcover.tables.totals import refuse_total_row

Source: TypeAlias = pd.DataFrame | str | os.PathLike[str]

_LABELLED = {".dta": "Stata", ".sav": "SPSS", ".zsav": "SPSS"}
_R_DATA = (".rds", ".rda", ".rdata")


def read_table(
    source: Source,
    *,
    columns: Sequence[str] = (),
    text: Sequence[str] = (),
    optional: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str | None = None,
    dayfirst: bool | None = None,
    sheet: str | int | None = None,
    **unknown: object,
) -> pd.DataFrame:
    """Read text, .xlsx, .parquet or a Stata, SPSS or R data file, or take a DataFrame, which is not changed.

    `columns` must be there. `text` (ids, left as text) and `optional` columns may be. All three help to find
    the header row, match it in any letter case, and come back spelled as given here.
    `decimal` ("." or ","), `encoding`, `dayfirst` and `sheet` settle a file that is ambiguous.
    """
    columns, text, optional = (
        [names] if isinstance(names, str) else names for names in (columns, text, optional)
    )
    for option in unknown:  # users' `reading` dictionaries arrive here
        require_choice("reading option", option, ("decimal", "encoding", "dayfirst", "sheet"))
    if decimal not in (None, ".", ","):
        raise BootcoverError(f"decimal must be '.' or ',', not {decimal!r}.")
    if dayfirst not in (None, True, False):
        raise BootcoverError(f"dayfirst must be True or False, not {dayfirst!r}.")
    wanted = [*columns, *text, *optional]
    if isinstance(source, pd.DataFrame):
        where, table = "The table", _from_frame(source, wanted, [*columns, *text])
    elif isinstance(source, str | os.PathLike):
        where, path = os.fspath(source), Path(os.path.expanduser(source))
        try:
            if (frame := _typed_table(path, wanted, text, encoding, sheet)) is not None:
                table = _from_frame(frame, wanted, [*columns, *text])
            else:
                table = _from_cells(path, wanted, columns, text, decimal, encoding, dayfirst, sheet)
        except (OSError, ValueError) as error:
            raise BootcoverError(
                f"Cannot read {where[:200]!r}: {getattr(error, 'strerror', 0) or error}."
            ) from None
    else:
        raise BootcoverError(
            f"Data must be a pandas DataFrame or a file's path, not {type(source).__name__}."
        )
    for name in columns:
        if name not in table.columns:
            raise BootcoverError(f"{where} has no column {name!r}.{did_you_mean(name, table.columns)}")
    if not len(table):
        raise BootcoverError(f"{where} is empty: it has no rows of data.")
    return table


def _from_frame(frame: pd.DataFrame, wanted: list[str], used: list[str]) -> pd.DataFrame:
    if frame.columns.nlevels > 1:
        raise BootcoverError("The table has several levels of column names. Flatten them to one.")
    for name in frame.index.names:
        if isinstance(name, str) and name not in frame.columns:
            frame = frame.assign(**{name: frame.index.get_level_values(name)})
    header = frame.columns.tolist()
    require_unicode("".join(map(str, header)), "A column's name")
    names = respell(header, wanted, used)
    table = frame.copy(deep=False) if names == header else frame.set_axis(names, axis="columns")
    table = table if table.columns.is_unique else table.loc[:, ~table.columns.duplicated()]
    # FITS and NetCDF readers give big-endian numbers, which pandas can hold but not sort or select.
    dtypes = {name: dtype for name, dtype in table.dtypes.items() if getattr(dtype, "byteorder", "") == ">"}
    return (
        table.astype({name: dtype.newbyteorder("=") for name, dtype in dtypes.items()}) if dtypes else table
    )


def _typed_table(
    path: Path, wanted: list[str], text: Sequence[str], encoding: str | None, sheet: str | int | None
) -> pd.DataFrame | None:
    """None for a file of cells, whose types have yet to be found."""
    suffix = path.suffix.lower()
    if suffix in _LABELLED:
        return datasets.read_labelled(path, _LABELLED[suffix], [name.casefold() for name in text], encoding)
    if suffix in _R_DATA:
        tables = datasets.read_r_tables(path, encoding)
        scores = {name: count_named(table.columns, wanted) for name, table in tables.items()}
        return tables[choose_table(path, scores, sheet, "data frame")]
    return datasets.read_parquet(path) if _format(path) == "parquet" else None


def _format(path: Path) -> str:
    if path.suffix.lower() not in grids.COMPRESSIONS:
        return table_format(path)
    if path.with_suffix("").suffix.lower() in (*_LABELLED, *_R_DATA) or table_format(path.stem) not in (
        "csv",
        "tsv",
    ):
        raise BootcoverError(f"Only text is read compressed. Unpack {path.name} first.")
    return "csv"


def _from_cells(
    path: Path,
    wanted: list[str],
    columns: Sequence[str],
    text: Sequence[str],
    decimal: str | None,
    encoding: str | None,
    dayfirst: bool | None,
    sheet: str | int | None,
) -> pd.DataFrame:
    if _format(path) == "xlsx":
        grid = grids.read_workbook(path, wanted, sheet)
    else:
        grid = grids.read_delimited(path, wanted, encoding)
    named: dict[str, object] = {}
    for name, column in zip(respell(grid.header, wanted, [*columns, *text]), grid.columns, strict=True):
        named.setdefault(str(name), column)
    typed = cells.type_columns(
        named, needed=columns, text=text, decimal=decimal, dayfirst=dayfirst, usual_mark=grid.usual_mark
    )
    table = pd.DataFrame(typed)
    refuse_total_row(table, path)
    return table
