"""What an interval can be for: a parameter, an intraclass correlation, or a value of a user's statistic."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, dense
from bootcover.errors import BootcoverError, NotApplicableError, require_choice
from bootcover.families import Extra
from bootcover.model.fitted import Model
from bootcover.model.parameters import limits_of, parameter_table
from bootcover.model.problem import Fits
from bootcover.model.state import State
from bootcover.model.variances import RowVariances, grouping_factors
from bootcover.resampling.blocks import Block
from bootcover.resampling.streams import Stream

Statistic = Callable[[Model], Any]
_PROBES = 4  # other responses, on which a function of the parameters alone must not change


@dataclass(frozen=True, eq=False)
class Quantity:
    name: str
    estimate: float
    values: Callable[[State], Floats]  # for each row of a state
    limits: tuple[float, float] = (-np.inf, np.inf)
    extra: Extra | None = None  # if it is one of the family's
    is_coefficient: bool = False
    is_statistic: bool = False
    is_sd: bool = False
    term_group: str | None = None  # the grouping factor of an sd or a correlation
    beside: tuple["Quantity", ...] = ()  # the sds without which a correlation means nothing


def _as_series(value: Any) -> pd.Series:
    """What a statistic returned."""
    try:
        if isinstance(value, pd.Series | dict):
            return pd.Series(value, dtype=float)
        values = np.asarray(value, float).ravel()
    except (TypeError, ValueError):
        raise BootcoverError(f"The statistic must return numbers, not {type(value).__name__}.") from None
    return pd.Series(
        values, [f"statistic[{k}]" for k in range(len(values))] if np.ndim(value) else ["statistic"]
    )


def _each_model(model: Model, function: Callable[[Model], Any], state: State) -> Floats:
    """The function of the model at each row of the state. It is NaN where a parameter is."""
    state = replace(state, modes=np.broadcast_to(model.state.modes, (len(state), model.state.modes.size)))
    usable = np.flatnonzero(np.isfinite(np.hstack([state.point, state.beta, state.sigma])).all(axis=1))
    found = np.array([function(model.fitter.model_at(model.y, state[[k]], model.loglik)) for k in usable])
    values = np.full((len(state), *found.shape[1:]), np.nan)
    values[usable] = found
    return values


def _parameters(model: Model) -> list[Quantity]:
    extras = {extra.name: extra for extra in model.family.extras.values()}
    found: list[Quantity] = []
    for column, (name, estimate) in enumerate(zip(model.params.index, model.params, strict=True)):

        def values(state: State, column: int = column) -> Floats:
            if column < len(model.coef):
                return state.beta @ dense(model.problem.coef_matrix[[column]])[0]
            return parameter_table(model.design, model.problem, state)[1][:, column]

        quantity = Quantity(name, estimate, values, is_coefficient=column < len(model.coef))
        if column >= len(model.coef):
            quantity = replace(quantity, limits=limits_of(name, model.family), extra=extras.get(name))
        found.append(quantity)
    first = len(model.coef)
    for term in model.design.terms:
        width = len(term.names)
        sds = [replace(each, is_sd=True, term_group=term.group) for each in found[first : first + width]]
        pairs: list[Any] = [(0, 0)] if term.ar1 else list(zip(*np.triu_indices(width, 1), strict=True))
        found[first : first + width] = sds
        for place, (a, b) in enumerate(pairs, first + width):
            found[place] = replace(found[place], beside=(sds[a], sds[b]), term_group=term.group)
        first += width + len(pairs)
    return found


def _correlations(model: Model) -> dict[str, Callable[[Model], float]]:
    """Of all the random terms together, and of each grouping factor's."""
    groups = {f"({group})": terms for group, terms in grouping_factors(model).items()}
    groups |= {"": list(range(len(model.design.terms)))} if groups else {}
    return {
        f"icc{scale}{suffix}": lambda fit, terms=terms, share=share: share(RowVariances(fit), terms)  # type: ignore[misc]
        for scale, share in (("", RowVariances.share), ("_link", RowVariances.link_share))
        for suffix, terms in groups.items()
    }


def named_quantities(model: Model, names: Sequence[str] | str | None) -> list[Quantity]:
    """By default, the parameters."""
    parameters = _parameters(model)
    if names is None:
        return parameters
    if isinstance(names, str) or not np.iterable(names):
        names = [str(names)]
    known, correlations = {each.name: each for each in reversed(parameters)}, _correlations(model)
    for name in names:
        require_choice("parameter", name, [*model.params.index, *correlations])
        if name not in known:
            share = correlations[name]
            known[name] = Quantity(name, share(model), partial(_each_model, model, share), (0, 1))
    return [known[name] for name in dict.fromkeys(names)]


def values_of(quantities: Sequence[Quantity], state: State) -> Floats:
    """As (rows of the state, quantities)."""
    return np.array([each.values(state) for each in quantities]).reshape(len(quantities), len(state)).T


def limits_table(quantities: Sequence[Quantity], limits: Floats) -> pd.DataFrame:
    table = {"estimate": [each.estimate for each in quantities], "lower": limits[:, 0], "upper": limits[:, 1]}
    return pd.DataFrame(table, pd.Index([each.name for each in quantities], name="parameter"), dtype=float)


class StatisticValues:
    """A user's statistic, as quantities."""

    def __init__(self, model: Model, statistic: Statistic) -> None:
        if not callable(statistic):
            raise BootcoverError("statistic must be a function of a fitted model.")
        self._model, self._function = model, statistic
        self.observed = _as_series(statistic(model))
        self._last: tuple[State, Floats] | None = None

    @cached_property
    def quantities(self) -> list[Quantity]:
        return [
            Quantity(name, estimate, partial(self._value, position), is_statistic=True)
            for position, (name, estimate) in enumerate(self.observed.items())
        ]

    def _value(self, position: int, state: State) -> Floats:
        """One call gives every value, and they are asked for one after another."""
        if self._last is None or self._last[0] is not state:
            values = _each_model(self._model, self.of, state).reshape(len(state), -1)
            self._last = state, np.broadcast_to(values, (len(state), len(self.observed)))
        return self._last[1][:, position]

    def of(self, fit: Model) -> Floats:
        values = _as_series(self._function(fit))
        same = values.index.equals(self.observed.index)
        return (values if same else values.reindex(self.observed.index)).to_numpy()

    def in_refits(self, fits: Fits, y: Floats | None) -> Floats:
        """Without `y`, the refits' parameters are put beside the fitted data."""
        model, values = self._model, np.full((len(fits.state), len(self.observed)), np.nan)
        for k in np.flatnonzero(fits.failure == 0).tolist():
            state = fits.state[[k]] if y is not None else replace(fits.state[[k]], modes=model.state.modes)
            values[k] = self.of(
                model.fitter.model_at(model.y if y is None else y[k], state, float(fits.loglik[k]))
            )
        return values

    def require_parametric(self, purpose: str, mend: str) -> None:
        if len(others := self.observed.index[~self.is_parametric]):
            raise NotApplicableError(
                f"{str(others[0])!r} depends on the data, and not only on the parameters, so it cannot have "
                f"{purpose}. Use {mend}."
            )

    @cached_property
    def is_parametric(self) -> Any:
        """Which values are functions of the parameters alone. Only those have a likelihood."""
        model = self._model
        same = np.ones(len(self.observed), bool)
        inside = model.problem.evaluate(model.estimate.warm_start[0], model.y)[0].state
        # Off the boundary as well: with an sd of zero, no effect depends on the data.
        for state in (model.state, inside):
            own = self.of(model.fitter.model_at(model.y, state, model.loglik))
            for y in Block(model, slice(0, _PROBES), Stream(0)).simulate("redraw")[1]:
                moved = replace(state, modes=model.problem.condition(state, y).modes)
                other = self.of(model.fitter.model_at(y, moved, model.loglik - 1))
                same &= np.isclose(other, own, rtol=1e-12, atol=0, equal_nan=True)
        return same
