"""The functions of a formula that make or recode factors."""

from dataclasses import replace

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import did_you_mean
from bootcover.formula.contrasts import SCHEMES, Contrasted
from bootcover.formula.values import FALSE, TRUE, Basis, Call, Value
from bootcover.grouping import distinct_rows
from bootcover.limits import MAX_COLUMNS, require_memory
from bootcover.tables.labels import MISSING, Factor, r_order


def factor(
    call: Call,
    /,
    x: Value,
    levels: Value | None = None,
    labels: Value | None = None,
    *,
    ordered: Value = FALSE,
) -> Value:
    made = replace(call.factor(x).bare(), declared=True)
    if levels is not None:
        listed = made.ordered_as(list(dict.fromkeys(call.labels(levels, "levels"))))
        if (left_out := listed.codes == MISSING).any():
            value = made.labels[made.codes[left_out.argmax()]]
            call.fail(f"the levels leave out {value!r}, which is in {call.columns.first_row(left_out)}")
        made = listed
    if labels is not None:
        made = _renamed(call, _fitted_levels(call, made) if levels is None else made, labels)
    return _as_ordered(made) if call.flag(ordered, "ordered") else made


def ordered(call: Call, /, x: Value, levels: Value | None = None, labels: Value | None = None) -> Value:
    return factor(call, x, levels, labels, ordered=TRUE)


def _as_ordered(made: Factor) -> Factor:
    return Contrasted(made.codes, made.labels, True, "poly")


def _fitted_levels(call: Call, made: Factor) -> Factor:
    """The factor under the levels that the fitted rows have."""
    matched = made.ordered_as(call.frozen(lambda: made.without_unused().labels))
    if (unseen := matched.codes == MISSING).any():
        value = made.labels[made.codes[unseen.argmax()]]
        call.fail(f"the fitted data did not have the level {value!r} of {call.columns.first_row(unseen)}")
    return matched


def _renamed(call: Call, made: Factor, labels: Value) -> Factor:
    """Levels that are given one name become one level."""
    names = call.labels(labels, "labels")
    if len(names) != len(made.labels):
        call.fail(f"there are {len(made.labels):,} levels and {len(names):,} labels")
    return replace(made, labels=names).ordered_as(list(dict.fromkeys(names)))


def with_contrasts(
    call: Call, /, x: Value, contr: Value | None = None, *, base: Value | None = None
) -> Value:
    made = call.factor(x)
    given = getattr(made, "scheme", "treatment") if contr is None else "".join(call.labels(contr, "contr"))
    if (scheme := given.removeprefix("contr.")) not in SCHEMES:
        call.fail(f"the contrasts are unknown.{did_you_mean(scheme, SCHEMES)}".rstrip("."))
    if base is not None and scheme != "treatment":
        call.fail("only treatment contrasts have a base")
    count = call.frozen(lambda: len(made.without_unused().labels))
    return Contrasted(
        made.codes, made.labels, True, scheme, 1 if base is None else call.whole(base, "base", 1, count)
    )


def relevel(call: Call, /, x: Value, ref: Value) -> Value:
    made = replace(call.factor(x).bare(), declared=True)

    def learn() -> str:
        levels, given = made.without_unused().labels, call.constants(ref, "ref")
        if len(given) == 1 and not isinstance(given[0], str):  # as in R, a number is a position
            return levels[call.whole(ref, "ref, unless it is in quotes,", 1, len(levels)) - 1]
        names = call.labels(ref, "ref")
        if len(names) != 1 or names[0] not in levels:
            call.fail(f"ref must be one of the levels.{did_you_mean(''.join(names), levels)}".rstrip("."))
        return names[0]

    return made.ordered_as(list(dict.fromkeys([call.frozen(learn), *made.labels])))


def dummy(call: Call, /, f: Value, levelsToKeep: Value | None = None) -> Value:
    """lme4's indicators, by default of every level but the first."""
    made = _fitted_levels(call, call.factor(f))
    kept = made.labels[1:] if levelsToKeep is None else call.labels(levelsToKeep, "levelsToKeep")
    if (unknown := [text for text in kept if text not in made.labels]) or not kept:
        call.fail(
            f"name levels that the column has.{did_you_mean(''.join(unknown), made.labels)}".rstrip(".")
        )
    require_memory(9 * len(made.codes) * len(kept), repr(call.node.text[:40]))
    matrix = made.codes[:, None] == [made.labels.index(text) for text in kept]
    return Basis(matrix.astype(float), kept if len(kept) > 1 else [""])


def interaction(call: Call, /, x: Value, *others: Value, drop: Value = TRUE, sep: Value = ".") -> Value:
    """Combinations that no row has are always dropped."""
    factors = [call.factor(value) for value in (x, *others)]
    separator = "".join(map(str, call.constants(sep, "sep")))
    codes, first = distinct_rows(*[part.codes for part in reversed(factors)])
    labels = [separator.join(part.labels[part.codes[row]] for part in factors) for row in first]
    if len(set(labels)) < len(labels):
        call.fail("two combinations have the same name. Write a:b instead")
    return Factor(codes, labels, True)


def choose_labels(call: Call, chosen: np.ndarray, yes: Value, no: Value) -> Factor:
    """ifelse() between labels or factors."""
    sides = [
        side if isinstance(side, Factor) else Factor(np.zeros((), np.int64), call.labels(side, "each value"))
        for side in (yes, no)
    ]
    labels = r_order(list(map(str, {*sides[0].labels, *sides[1].labels})))
    codes = np.where(chosen, *(side.ordered_as(labels).codes for side in sides))
    return Factor(np.broadcast_to(codes, len(call.columns)), labels, True)


def cut(
    call: Call,
    /,
    x: Value,
    breaks: Value,
    labels: Value | None = None,
    *,
    right: Value = TRUE,
    include_lowest: Value = FALSE,
    dig_lab: Value | None = None,
    ordered_result: Value = FALSE,
) -> Value:
    values = call.column(x)
    edges = call.frozen(lambda: _edges(call, values, breaks))
    closed_right, closed_end = call.flag(right, "right"), call.flag(include_lowest, "include.lowest")
    codes = np.searchsorted(edges, values, side="left" if closed_right else "right") - 1
    if closed_end:
        codes = np.where((values >= edges[0]) & (values <= edges[-1]), codes.clip(0, len(edges) - 2), codes)
    inside = (codes >= 0) & (codes < len(edges) - 1)
    call.columns.require(inside, values, f"The column in {call.node.text!r}", "that is outside the breaks")
    if labels is not None and call.labels(labels, "labels") == ["FALSE"]:
        return codes + 1.0
    digits = 3 if dig_lab is None else call.whole(dig_lab, "dig.lab", 1, 17)
    made = Factor(codes, _interval_names(edges, digits, closed_right, closed_end), True)
    made = made if labels is None else _renamed(call, made, labels)
    return _as_ordered(made) if call.flag(ordered_result, "ordered_result") else made


def _edges(call: Call, values: Floats, breaks: Value) -> Floats:
    """One number asks for that many equal classes, the outer two widened by a thousandth of the range."""
    if len(points := call.points(breaks, "breaks")) == 1:
        edges = np.linspace(values.min(), values.max(), call.whole(breaks, "breaks", 2, MAX_COLUMNS) + 1)
        edges[[0, -1]] += np.array([-1, 1]) * np.ptp(values) / 1000
    else:
        edges = np.sort(points)
    if len(edges) < 2 or (edges[1:] == edges[:-1]).any():
        call.fail("the breaks must be two or more distinct edges, as in c(0, 10, 20)")
    return edges


def _interval_names(edges: Floats, digits: int, closed_right: bool, closed_end: bool) -> list[str]:
    shown = [f"{edge + 0:.{digits}g}".replace("-inf", "-Inf").replace("inf", " Inf") for edge in edges]
    if len(set(shown)) < len(shown):
        return _interval_names(edges, digits + 1, closed_right, closed_end)
    names = list(map(("({},{}]" if closed_right else "[{},{})").format, shown, shown[1:]))
    if closed_end:
        end = 0 if closed_right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names
