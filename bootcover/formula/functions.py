"""The operators and the fixed list of functions that a formula may use."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from bootcover.errors import did_you_mean
from bootcover.formula import bases
from bootcover.formula.values import Call, Value
from bootcover.tables.labels import MISSING, TRUTH, Factor, number_combinations, r_order

_ARITHMETIC: dict[str, np.ufunc] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "%%": np.mod,
    "%/%": np.floor_divide,
}
_LOGIC: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    ">": np.greater,
    "<=": np.less_equal,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


def operate(call: Call, operator: str, left: Value, right: Value) -> Value:
    if operator == "%in%":
        return _is_among(call, left, right)
    if operator in ("==", "!=") and (isinstance(left, str) or isinstance(right, str)):
        same = _is_among(call, right, left) if isinstance(left, str) else _is_among(call, left, right)
        return same if operator == "==" else ~same
    if operator in ("==", "!=") and isinstance(left, Factor) and isinstance(right, Factor):
        same = left.codes == right.ordered_as(left.labels).codes
        return same if operator == "==" else ~same
    if operator in _ARITHMETIC:
        return np.asarray(_ARITHMETIC[operator](call.numbers(left), call.numbers(right)))
    if operator not in _LOGIC:
        call.fail(f"{operator!r} cannot be used inside an expression")
    return np.asarray(_LOGIC[operator](_defined(call, left), _defined(call, right)))


def _defined(call: Call, value: Value) -> np.ndarray:
    """Numbers with no NaN among them, which a comparison would pass off as FALSE."""
    numbers = call.numbers(value)
    if (undefined := np.broadcast_to(np.isnan(numbers), len(call.columns))).any():
        call.fail(f"a value is undefined in {call.columns.first_row(undefined)}")
    return numbers


def _is_among(call: Call, x: Value, options: Value) -> np.ndarray:
    factor, wanted = call.factor(x), call.labels(options, "the value compared with")
    truths = {TRUTH.get(text.lower()) for text in wanted} - {None}
    two_valued = all(text.lower() in TRUTH for text in factor.labels)  # a file's "true" is read as TRUE
    among = [text in wanted or (two_valued and TRUTH[text.lower()] in truths) for text in factor.labels]
    return np.array(among, dtype=bool)[factor.codes]


def _elementwise(function: Callable[[Any], Any], call: Call, /, x: Value) -> Value:
    return np.asarray(function(call.numbers(x)))


def _summary(function: Callable[[Any], Any], call: Call, /, x: Value, *, na_rm: Value = bases.TRUE) -> Value:
    """One number from the fitted rows. They have no missing values, so na.rm changes nothing."""
    return np.asarray(call.frozen(lambda: function(call.column(x))))


def _sd(values: np.ndarray) -> float:
    return values.std(ddof=1) if len(values) > 1 else np.nan


def _parallel(function: np.ufunc, call: Call, /, x: Value, *others: Value) -> Value:
    return np.asarray(reduce(function, map(call.numbers, (x, *others))))


def _identity(call: Call, /, x: Value) -> Value:
    return x


def _log(call: Call, /, x: Value, base: Value | None = None) -> Value:
    return np.asarray(np.log(call.numbers(x)) / (1.0 if base is None else np.log(call.numbers(base))))


def _round(call: Call, /, x: Value, digits: Value = bases.FALSE) -> Value:
    return np.asarray(np.round(call.numbers(x), call.whole(digits, "digits", -15, 15)))


def _as_number(function: Callable[[Any], Any], call: Call, /, x: Value) -> Value:
    if isinstance(x, Factor) and x.declared:
        # R would give the levels' positions, and a reader might expect their values.
        call.fail(
            "a factor has no one numeric value. Use a numeric column, or a comparison such as I(f == 'a')"
        )
    return np.asarray(function(call.numbers(x)))


def _ifelse(call: Call, /, test: Value, yes: Value, no: Value) -> Value:
    chosen = _defined(call, test) != 0
    if isinstance(yes, str) and isinstance(no, str) and chosen.ndim:
        labels = call.labels((no, yes), "each value")
        return Factor(chosen.astype(np.int64), labels, True).ordered_as(r_order(list(set(labels))))
    return np.where(chosen, call.numbers(yes), call.numbers(no))


def _combine(call: Call, /, *items: Value) -> Value:
    return tuple(constant for item in items for constant in call.constants(item, "each item"))


def _factor(call: Call, /, x: Value, levels: Value | None = None) -> Value:
    factor = replace(call.factor(x), declared=True)
    if levels is None:
        return factor
    listed = factor.ordered_as(list(dict.fromkeys(call.labels(levels, "levels"))))
    if (left_out := listed.codes == MISSING).any():
        value = factor.labels[factor.codes[left_out.argmax()]]
        call.fail(f"the levels leave out {value!r}, which is in {call.columns.first_row(left_out)}")
    return listed


def _relevel(call: Call, /, x: Value, ref: Value) -> Value:
    factor = replace(call.factor(x), declared=True)

    def learn() -> str:
        levels, given = factor.without_unused().labels, call.constants(ref, "ref")
        if len(given) == 1 and not isinstance(given[0], str):  # as in R, a number is a position
            return levels[call.whole(ref, "ref, unless it is in quotes,", 1, len(levels)) - 1]
        names = call.labels(ref, "ref")
        if len(names) != 1 or names[0] not in levels:
            call.fail(f"ref must be one of the levels.{did_you_mean(''.join(names), levels)}".rstrip("."))
        return names[0]

    return factor.ordered_as(list(dict.fromkeys([call.frozen(learn), *factor.labels])))


def _interaction(call: Call, /, x: Value, *others: Value) -> Value:
    factors = [call.factor(value) for value in (x, *others)]
    codes, example = number_combinations([factor.codes for factor in reversed(factors)])
    labels = [".".join(factor.labels[factor.codes[row]] for factor in factors) for row in example]
    if len(set(labels)) < len(labels):
        call.fail("two combinations have the same name. Write a:b instead")
    return Factor(codes, labels, True)


def _cut(call: Call, /, x: Value, breaks: Value, *, right: Value = bases.TRUE) -> Value:
    values, edges, closed_right = (
        call.column(x),
        np.unique(call.points(breaks, "breaks")),
        call.flag(right, "right"),
    )
    if len(edges) < 2:
        call.fail("breaks must list the edges, as in c(0, 10, 20)")
    codes = np.searchsorted(edges, values, side="left" if closed_right else "right") - 1
    inside = (codes >= 0) & (codes < len(edges) - 1)
    call.columns.require(inside, values, f"The column in {call.node.text!r}", "that is outside the breaks")
    shown = next(
        texts
        for digits in range(3, 18)
        if len(
            set(
                texts := [
                    f"{edge:.{digits}g}".replace("-inf", "-Inf").replace("inf", " Inf") for edge in edges
                ]
            )
        )
        == len(edges)
    )
    form = "({},{}]" if closed_right else "[{},{})"
    return Factor(codes, list(map(form.format, shown, shown[1:])), True)


_ELEMENTWISE: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs", "sign")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "tanh", "floor")},
    "ceiling": np.ceil,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "qlogis": lambda p: np.log(p) - np.log1p(-p),
    "plogis": lambda x: 1 / (1 + np.exp(-x)),
}
_SUMMARIES: dict[str, Callable[[Any], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": _sd,
    "min": np.min,
    "max": np.max,
}

FUNCTIONS: dict[str, Callable[..., Value]] = {
    "I": _identity,
    "factor": _factor,
    "log": _log,
    "scale": bases.scale,
    "poly": bases.poly,
    "ns": bases.ns,
    "bs": bases.bs,
    "relevel": _relevel,
    "interaction": _interaction,
    "cut": _cut,
    "ifelse": _ifelse,
    "round": _round,
    "c": _combine,
    "as.factor": _factor,
    "as.numeric": partial(_as_number, np.positive),
    "as.integer": partial(_as_number, np.trunc),
    "pmin": partial(_parallel, np.minimum),
    "pmax": partial(_parallel, np.maximum),
    **{name: partial(_elementwise, function) for name, function in _ELEMENTWISE.items()},
    **{name: partial(_summary, function) for name, function in _SUMMARIES.items()},
}
