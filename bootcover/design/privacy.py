"""What a saved or pickled design keeps of its rows."""

from dataclasses import replace

from bootcover.design.time.choice import Time
from bootcover.design.time.names import COUNTER


def time_columns_kept(time: Time) -> set[str]:
    """Those of the model's periods; and of possible ones, only counters, which say nothing of any row."""
    size = len(time.own.steps) if time.own else 0
    finer = [axis for axis in time.axes if len(axis.steps) > size]
    kept = [time.own, *(axis for axis in finer if axis.is_sure or axis.is_series or len(axis.steps) == 1)]
    return {name for axis in kept if axis for name in axis.columns}


def time_within(time: Time, names: frozenset[str]) -> Time:
    """Without the axes of other columns. It keeps their names, so as to ask where new rows need them."""
    lost = [
        name for axis in time.axes if axis.evidence > COUNTER for name in axis.columns if name not in names
    ]
    axes = [axis for axis in time.axes if names.issuperset(axis.columns)]
    return replace(time, axes=axes, left_out=tuple(dict.fromkeys([*time.left_out, *lost])))
