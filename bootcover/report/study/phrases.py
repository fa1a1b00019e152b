"""The parts of a finding's sentences: a measure's values, and the scenarios in which something holds."""

import numpy as np
import pandas as pd

from bootcover.report.study.measures import Measure
from bootcover.report.study.selection import Selection
from bootcover.report.text import significant


def _value(measure: Measure, value: float) -> str:
    return f"{value:.1%}" if measure.is_rate else significant(value, 3).replace("-", "−")


def _from_to(ends: list[str]) -> str:
    return " to ".join(dict.fromkeys(ends))


def span(measure: Measure, rows: pd.DataFrame) -> str:
    """The lowest and highest value; or the only one, with its error."""
    values, error = rows[measure.column], rows[f"{measure.column}_se"].iloc[0]
    text = _from_to([_value(measure, values.min()), _value(measure, values.max())])
    if len(rows) == 1 and error > 1e-9 * (1 if measure.is_rate else abs(values.iloc[0])):  # beyond rounding
        text += f" (MCSE {significant(100 * error if measure.is_rate else error, 2)})"
    return text


def times(ratios: pd.Series) -> str:
    return _from_to([f"{ratios.min():,.2f}", f"{ratios.max():,.2f}"]) + " times"


def scenario(selection: Selection, place: int) -> str:
    """That of the selection's row at this place, by the factors that vary."""
    one = selection.of(selection.rows.iloc[[place]])
    return ", ".join(map(one.value_of, selection.factors))


def where(selection: Selection, holds: np.ndarray) -> str:
    """As in " in 3 of 16 scenarios (all with sd = 0.8)". Of one scenario there is nothing to say."""
    if len(holds) == 1:
        return ""
    if holds.all():
        return " in both scenarios" if len(holds) == 2 else f" in all {len(holds):,} scenarios"
    those = selection.of(selection.rows[holds])
    varying = those.factors
    shared = ", ".join(those.value_of(factor) for factor in selection.factors if factor not in varying)
    if shared and holds.sum() > 1:
        shared = f"all with {shared}"
    return f" in {holds.sum():,} of {len(holds):,} scenarios" + (f" ({shared})" if shared else "")


def clearly(selection: Selection, verdicts: dict[str, np.ndarray]) -> str:
    """As in "clearly worse in 3 of 16 scenarios, and clearly better in 1 of 16 scenarios"; or nothing."""
    return ", and ".join(
        f"clearly {word}{where(selection, holds)}" for word, holds in verdicts.items() if holds.any()
    )


def bound(limit: float, is_upper: bool) -> str:
    """A limit of a rate, rounded outwards."""
    return f"{(np.ceil if is_upper else np.floor)(1000 * limit) / 10:.1f}%"
