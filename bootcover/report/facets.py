"""Laying a table of results out as panels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bootcover.errors import BootcoverError
from bootcover.report import style

PANEL_PER_METHOD = ["level", "target", "method"]
_MOST_PANELS = 120
_MOST_ROWS = 300
_ROW_INCHES = 0.17
_WIDEST = 12  # inches of panels side by side

Facets = tuple[style.Plot, list[tuple[Axes, pd.DataFrame]]]


def _describe(key: str, value: object, alone: bool = True) -> str:
    if key == "level":
        return f"nominal {style.percent(float(str(value)))}"
    return f"target {value}" if key == "target" and value and alone else str(value)


def titled(title: str, table: pd.DataFrame) -> str:
    """A title with what all the rows have in common: "Coverage: target new, nominal 95%"."""
    shared = [key for key in ("target", "level") if key in table and table[key].nunique() == 1]
    words = ", ".join(filter(None, (_describe(key, table[key].iloc[0]) for key in shared)))
    return f"{title}: {words}" if words else title


def facets(
    table: pd.DataFrame, keys: Sequence[str], heading: str, size: tuple[float, float], margin: float = 0.6
) -> Facets:
    """A panel for each combination of `keys`, with its rows of the table. The last key runs across."""
    varying = [key for key in keys if table[key].nunique() > 1]
    codes = [pd.factorize(table[key])[0] for key in keys]
    parts = [part for _, part in table.groupby(codes)]
    if len(parts) > _MOST_PANELS:
        raise BootcoverError(f"{len(parts)} panels are too many for a figure. Choose a target or a level.")
    across = table[varying[-1]].nunique() if varying else 1
    most = int(_WIDEST // size[0])
    figure, axes = style.panels(
        [
            ", ".join(_describe(key, part[key].iloc[0], len(varying) == 1) for key in reversed(varying))
            for part in parts
        ],
        heading=titled(heading, table),
        columns=int(np.ceil(across / np.ceil(across / most))),
        size=size,
        margin=margin,
    )
    return figure, list(zip(axes, parts, strict=True))


def list_facets(table: pd.DataFrame, keys: Sequence[str], rows: str, heading: str, width: float) -> Facets:
    """Panels whose y axis lists the values of the column `rows`. Each part gains their position, `y`."""
    positions, labels = pd.factorize(table[rows])
    if len(labels) > _MOST_ROWS:
        raise BootcoverError(f"{len(labels)} rows are too many for a figure. Choose some of them.")
    height = 0.8 + len(labels) * (_ROW_INCHES if len(labels) > 12 else 1.6 * _ROW_INCHES)
    margin = 0.2 + style.text_width(list(labels))
    figure, parts = facets(table.assign(y=positions), keys, heading, (width, height), margin)
    for ax, _ in parts:
        style.label_rows(ax, list(labels))
    return figure, parts
