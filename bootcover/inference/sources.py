"""A bootstrap's data sets: new responses on the fitted rows, or whole clusters drawn again."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.errors import NotApplicableError
from bootcover.model.fitted import Model
from bootcover.model.identification import model_matrices
from bootcover.model.multistart import fit_cold
from bootcover.model.problem import Fits, Problem
from bootcover.model.simulation import outer_clusters
from bootcover.model.standard_errors import Values, standard_errors
from bootcover.model.state import State
from bootcover.model.unbounded import find_causes
from bootcover.resampling.blocks import split_replicates
from bootcover.resampling.streams import Stream

_CLUSTER_BLOCK = 32
_MOST_DRAWS = 200


class Source(Protocol):
    """Each method works on one of the `blocks`, and gives a row per replicate."""

    blocks: list[slice]

    def fit(self, block: slice) -> tuple[Floats | None, Fits]:
        """With the responses, if they are for the fitted rows."""

    def errors(self, block: slice, points: Floats, values: Values) -> Floats:
        """The standard errors of the values, in the refits that ended at these points."""

    def influences(self, block: slice) -> Floats:
        """What every estimate is, to first order, a linear function of."""


class Responses:
    def __init__(self, model: Model, count: int, responses: Callable[[slice], Floats]) -> None:
        self._model, self._responses = model, responses
        self.blocks = split_replicates(count, len(model.y))

    def fit(self, block: slice) -> tuple[Floats, Fits]:
        y = self._responses(block)
        return y, self._model.estimate.refit(y)

    def errors(self, block: slice, points: Floats, values: Values) -> Floats:
        problem, y = self._model.problem, self._responses(block)
        return standard_errors(problem, problem.evaluate(points, y)[0].state, y, values)

    def influences(self, block: slice) -> Floats:
        """The scores at the estimate. A profiled model's for beta and sigma are linear in their solutions."""
        problem, y = self._model.problem, self._responses(block)
        fits, gradient = problem.evaluate(np.repeat(self._model.state.point, len(y), axis=0), y)
        if not problem.is_profiled:
            return gradient
        variance = fits.state.sigma**2
        return np.hstack([gradient * variance, fits.state.beta, variance])


class Clusters:
    """Each replicate has rows of its own, so it is laid out and fitted alone, in the parent's coordinates."""

    def __init__(self, model: Model, count: int, stream: Stream) -> None:
        self._model, self._stream = model, stream.child("cluster")
        cluster = outer_clusters(model.design.rows, "cluster")
        self._members = np.split(np.argsort(cluster, kind="stable"), np.cumsum(np.bincount(cluster))[:-1])
        is_observed = (model.design.rows.trials > 0)[:, None]
        self._matrices = [(x * is_observed, np.linalg.matrix_rank(x)) for x in model_matrices(model.problem)]
        self.blocks = [slice(k, min(k + _CLUSTER_BLOCK, count)) for k in range(0, count, _CLUSTER_BLOCK)]

    def _drawn(self, replicate: int) -> Ints:
        """Clusters that between them can estimate every coefficient."""
        rng, count = self._stream.child(replicate).rng(), len(self._members)
        for _ in range(_MOST_DRAWS):
            drawn = rng.integers(count, size=count)
            rows = np.concatenate([self._members[k] for k in np.unique(drawn)])
            if np.ptp(drawn) and all(
                np.linalg.matrix_rank(matrix[rows], rtol=1e-9) == rank for matrix, rank in self._matrices
            ):
                return drawn
        raise NotApplicableError(
            'Under the scheme "cluster", hardly any resample can estimate every coefficient, because some '
            'rest on one or two clusters. Merge rare levels, or use "redraw".'
        )

    def _problems(self, block: slice) -> Iterator[tuple[Problem, Floats]]:
        model = self._model
        for replicate in range(block.start, block.stop):
            members = [self._members[k] for k in self._drawn(replicate)]
            rows, copies = np.concatenate(members), np.repeat(range(len(members)), list(map(len, members)))
            yield model.problem.on_rows_of(model.design.take(rows, copies)), model.y[None, rows]

    def fit(self, block: slice) -> tuple[None, Fits]:
        parts = []
        for problem, y in self._problems(block):
            fits = fit_cold(problem, y, penalised=False)
            if np.isfinite(fits.loglik[0]):
                fits.unbounded[:] = find_causes(problem, y, fits, None)
                fits.failure[fits.unbounded > 0] = 0
            parts.append(without_modes(fits))
        return None, Fits.joined(parts)

    def errors(self, block: slice, points: Floats, values: Values) -> Floats:
        return np.vstack(
            [
                standard_errors(problem, problem.evaluate(point, y)[0].state, y, values)
                for point, (problem, y) in zip(points, self._problems(block), strict=True)
            ]
        )

    def influences(self, block: slice) -> Floats:
        """How often each cluster was drawn."""
        draws = map(self._drawn, range(block.start, block.stop))
        return np.array([np.bincount(drawn, minlength=len(drawn)) for drawn in draws], float)


def without_modes(fits: Fits) -> Fits:
    state: State = replace(fits.state, modes=np.empty((len(fits.state), 0)))
    return replace(fits, state=state)
