"""Tables in and out of Parquet, with nothing lost that a formula reads."""

import io
import json

import pandas as pd

from bootcover.tables.kinds import Level, plain_column
from bootcover.tables.labels import factorize, label
from bootcover.tables.units import file_unit, with_units


def storable(column: pd.Series) -> pd.Series:
    """Python objects of several types, such as the ids 7 and "7b", become their labels."""
    if (plain := plain_column(column)).dtype != object:
        return column if column.dtype != object or len(set(map(type, column.dropna()))) == 1 else plain
    factorize(plain)  # refuses what is unreadable
    return plain.map(lambda value: value if isinstance(value, str) else label(value), na_action="ignore")


def levels_bytes(column: pd.Series) -> bytes:
    """Parquet keeps only categories that are text, so they are stored as a table of their own."""
    levels = column.cat.categories
    table = pd.DataFrame({"level": storable(levels.to_series(name=column.name))})
    if len(levels) and isinstance(levels[0], Level):
        table["about"] = [json.dumps(getattr(level, "__dict__", {})) for level in levels]
    return table.to_parquet(index=False)


def read_levels(content: bytes) -> pd.Index:
    table = pd.read_parquet(io.BytesIO(content))
    if "about" not in table:
        return pd.Index(table["level"]).rename(None)
    pairs = zip(table["level"], table["about"], strict=True)
    return pd.Index([Level.of(text, **json.loads(about)) for text, about in pairs], dtype=object)


def rows_bytes(columns: dict[str, pd.Series], source: pd.DataFrame) -> bytes:
    """Of the source's `attrs`, only the units of these columns are kept. `pd.read_parquet` restores them."""
    units = {name: unit for name in columns if (unit := file_unit(source, name))}
    return with_units(pd.DataFrame(columns), units).to_parquet(index=False)
