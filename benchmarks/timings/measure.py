"""Clocks, and the tables that their readings go into."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np


def seconds(
    job: Callable[[], Any], budget: float = 0.3, clock: Callable[[], float] = time.process_time
) -> float:
    """The median time of `job`, repeated until `budget` seconds are spent. CPU time unless told otherwise."""
    times: list[float] = []
    while not times or sum(times) < budget:
        started = clock()
        job()
        times.append(clock() - started)
    return float(np.median(times))


def _cell(value: Any) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_table(caption: str, rows: list[dict[str, Any]]) -> None:
    """As Markdown, ready for the docs."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [columns, *([_cell(row.get(name)) for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(caption, end="\n\n")
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")
    print(flush=True)


def print_mean_ratio(what: str, ratios: dict[str, float]) -> None:
    if ratios:
        mean, least = np.exp(np.mean(np.log(list(ratios.values())))), min(ratios, key=ratios.__getitem__)
        print(f"{what}: geometric mean {mean:,.1f}x of {len(ratios)}, least {ratios[least]:,.1f}x ({least}).")
