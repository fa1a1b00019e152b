"""The response of each family, checked, with its trials."""

from dataclasses import dataclass, replace

import numpy as np

from bootcover.design.arrays import Floats
from bootcover.design.expressions import Scope
from bootcover.design.labels import NUMBER, TRUTH, Factor, r_order
from bootcover.design.matrices import match_levels
from bootcover.design.syntax import Node, column_names, name_node
from bootcover.errors import BootcoverError

FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial", "gamma")

_LARGEST_COUNT = 2.0**53


@dataclass(frozen=True, eq=False)
class Response:
    family: str
    outcome: Node  # for cbind(), the successes
    trial_parts: tuple[tuple[int, Node], ...] = ()  # signed parts of the trials; none means one trial
    proportion: bool = False
    levels: list[str] | None = None  # failure and success, where the response is text or TRUE/FALSE

    @property
    def trial_columns(self) -> tuple[str, ...]:
        return column_names([node for _, node in self.trial_parts])

    @property
    def columns(self) -> tuple[str, ...]:
        return column_names([self.outcome])

    @property
    def coding(self) -> str | None:
        return f"success is {self.levels[1]!r}" if self.levels else None

    def with_coding(self, scope: Scope) -> "Response":
        """Fix which of two labels is a success: the later in sorted order."""
        if self.family != "binomial" or (self.trial_parts and not self.proportion):
            return self
        value = scope.value(self.outcome)
        if isinstance(value, np.ndarray) and value.dtype == bool:
            return replace(self, levels=["FALSE", "TRUE"])
        if not isinstance(value, Factor):
            return self
        used = value.without_unused().labels
        numeric = sum(bool(NUMBER.fullmatch(text)) for text in used)
        if set(used) <= {"0", "1"} or (numeric and (len(used) > 2 or numeric == 1)):
            return self
        if all(text.lower() in TRUTH for text in used) and (
            len(used) != 2 or len({TRUTH[text.lower()] for text in used}) == 1
        ):
            return replace(self, levels=["FALSE", "TRUE"])
        if len(used) != 2:
            shown = ", ".join(repr(text[:20]) for text in used[:5]) + ", ..." * (len(used) > 5)
            raise BootcoverError(
                f"The binomial response {self.outcome.text!r} must have two levels, but has {len(used)}: {shown}. "
                f"Say which is a success, as in I({self.outcome.text} == {used[-1][:20]!r})."
            )
        stated = self.outcome.kind != "name" or getattr(
            scope.columns.series(self.outcome.value).dtype, "ordered", False
        )
        return replace(self, levels=used if stated else r_order(used))

    def trials(self, scope: Scope) -> Floats:
        if not self.trial_parts:
            return np.ones(len(scope.columns))
        shown = " ".join(f"{'+' if sign > 0 else '-'} {node.text}" for sign, node in self.trial_parts)
        what = f"The number of trials {shown.removeprefix('+ ')!r}"
        total = np.sum([sign * scope.numbers(node, what) for sign, node in self.trial_parts], axis=0)
        return _counts(total, scope, what)

    def values(self, scope: Scope) -> Floats:
        """The response; in the binomial family, the successes."""
        columns, what = scope.columns, f"The response {self.outcome.text!r}"
        if self.levels:
            value = scope.value(self.outcome)
            if isinstance(value, Factor):
                return match_levels(value, self.levels, scope, what).codes * self.trials(scope)
        y = scope.numbers(self.outcome, what)
        if self.family == "gaussian":
            return y
        if self.family == "gamma":
            columns.require(y > 0, y, what, "the gamma family needs values above zero")
            return y
        if self.family != "binomial":
            return _counts(y, scope, what)
        if not self.trial_parts:
            rule = "must be 0 or 1. For counts write cbind(successes, failures); for proportions give the trials as weights"
            columns.require((y == 0) | (y == 1), y, what, rule)
            return y
        trials = self.trials(scope)
        if self.proportion:
            return self._successes(y, trials, scope, what)
        y = _counts(y, scope, what)
        columns.require(y <= trials, y, what, "successes cannot exceed that row's trials")
        return y

    def _successes(self, share: Floats, trials: Floats, scope: Scope, what: str) -> Floats:
        rule = "with weights as trials it must be a proportion from 0 to 1. For counts write cbind(y, n - y)"
        scope.columns.require((share >= 0) & (share <= 1), share, what, rule)
        successes = np.round(share * trials)
        rounding = np.minimum(5.1e-4 * trials, 0.1)  # a proportion may come rounded to three places
        rule = "that is not a whole number of successes out of that row's trials (the weights)"
        scope.columns.require(np.abs(share * trials - successes) <= rounding, share, what, rule)
        return successes


def describe_response(node: Node, family: str, weights: str | None) -> Response:
    if not node.is_call("cbind"):
        if not column_names([node]):
            raise BootcoverError(f"The response {node.text!r} must use a column.")
        if family == "binomial" and weights is not None:
            return Response(family, node, ((1, name_node(weights)),), proportion=True)
        return Response(family, node)
    if family != "binomial":
        raise BootcoverError(
            f"cbind(successes, failures) needs family='binomial', and the family is {family!r}."
        )
    if len(node.args) != 2:
        raise BootcoverError(f"{node.text[:80]!r} must have two arguments: cbind(successes, failures).")
    if weights is not None:
        raise BootcoverError("weights are not supported beside cbind(), which gives the trials already.")
    # The successes cancel out of y + (n - y), so new rows need only n.
    parts = list(node.args[1].summands())
    for sign, part in node.args[0].summands():
        opposite = next((other for other in parts if other[0] == -sign and other[1].text == part.text), None)
        if opposite:
            parts.remove(opposite)
        else:
            parts.append((sign, part))
    if not parts:
        raise BootcoverError(f"{node.text[:80]!r} has no trials. Write cbind(successes, failures).")
    return Response(family, node.args[0].unwrapped(), tuple(parts))


def _counts(values: Floats, scope: Scope, what: str) -> Floats:
    whole = np.round(values)
    good = (whole >= 0) & (np.abs(values - whole) <= 1e-8 + 1e-14 * whole) & (whole <= _LARGEST_COUNT)
    scope.columns.require(good, values, what, "a count must be a whole number, not negative and at most 2^53")
    return whole + 0.0  # which turns -0.0 into 0.0
