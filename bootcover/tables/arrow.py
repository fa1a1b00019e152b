"""Frames with the Arrow interface, polars among them, and Arrow's files, as pandas frames."""

import json
from pathlib import Path
from typing import Any, Protocol

import pandas as pd
import pyarrow as pa

from bootcover.errors import BootcoverError
from bootcover.tables.kinds import plain_table, unreadable


class ArrowFrame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def as_pandas(value: Any) -> Any:
    """Another library's frame as a DataFrame, and anything else as it is. A stream can be read only once."""
    is_arrow = hasattr(value, "__arrow_c_stream__") or hasattr(value, "__arrow_c_array__")
    if not is_arrow or isinstance(value, pd.DataFrame | pd.Series | type):
        return value
    try:
        return _frame(pa.table(value))
    except pa.ArrowException as error:
        if "non-struct" in str(error):  # one column
            return value
        raise BootcoverError(
            f"The {type(value).__name__} cannot be read through Arrow ({error!s:.200}). "
            "Select the columns that are needed, as plain numbers, text, dates or categories."
        ) from None


def read_arrow(path: Path, form: str) -> pd.DataFrame:
    import pandas.core.arrays.arrow.extension_types  # noqa: F401  (teaches Arrow pandas' periods and intervals)
    import pyarrow.parquet as pq

    with path.open("rb") as stream:  # a stream, so that the path is never taken for a URL
        table = pq.read_table(stream) if form == "parquet" else pa.ipc.open_file(stream).read_all()
    return _frame(table)


def _frame(table: pa.Table) -> pd.DataFrame:
    frame = plain_table(table.to_pandas(types_mapper=pd.ArrowDtype))
    frame.attrs = frame.attrs or json.loads((table.schema.metadata or {}).get(b"PANDAS_ATTRS", b"{}"))
    for field in table.schema:
        about = field.metadata or {}
        if field.name not in frame or not isinstance(column := frame[field.name], pd.Series):
            continue
        if name := about.get(b"ARROW:extension:name"):  # Arrow does not know it, and gives what stores it
            frame[field.name] = unreadable(f"the Arrow type {name.decode()}", len(frame))
        elif any(key.startswith(b"_PL_CATEGORICAL") for key in about):  # to polars, these sort as text
            frame[field.name] = column.astype(column.cat.categories.dtype)
        elif any(key.startswith(b"_PL_ENUM") for key in about):  # polars 1 does not say that they are ordered
            frame[field.name] = column.cat.as_ordered()
    return frame
