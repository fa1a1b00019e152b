"""Blocks of replicates: the unit of work and of randomness. Their sizes depend on the problem alone."""

from collections import Counter
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError, FitError
from bootcover.kernels.lanes import WIDTH
from bootcover.model.coordinates import State
from bootcover.model.fitted import Model
from bootcover.model.problem import FAILURE_CAUSES, Fits
from bootcover.model.search import NO_CAUTION, Caution, Estimate
from bootcover.resampling.streams import Stream

MAX_FAILED_SHARE = 0.02
_BLOCK_VALUES = 2**16  # replicates times rows: numpy's temporaries stay in the cache
_LARGEST_BLOCK = 1000


def require_count(name: str, count: int) -> None:
    if isinstance(count, bool) or not isinstance(count, Integral) or count < 1:
        raise BootcoverError(f"{name} must be a whole number of at least 1, not {count!r}.")


def split_replicates(count: int, n_rows: int) -> list[slice]:
    size = int(np.clip(_BLOCK_VALUES // n_rows // WIDTH * WIDTH, WIDTH, _LARGEST_BLOCK))
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


@dataclass
class Tally:
    """What became of the refits. A singular one is a success."""

    n_refits: int = 0
    n_singular: int = 0
    failures: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, model: Model, fits: Fits) -> "Tally":
        singular = model.problem.coordinates.is_singular(fits.state.point) & (fits.failure == 0)
        causes = Counter(FAILURE_CAUSES[code] for code in fits.failure[fits.failure > 0])
        return cls(len(fits.failure), int(singular.sum()), causes)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.n_refits + other.n_refits, self.n_singular + other.n_singular, self.failures + other.failures
        )

    def describe_failures(self) -> str:
        causes = ", ".join(f"{cause}: {count}" for cause, count in self.failures.items())
        return f"{self.failures.total()} of {self.n_refits} refits failed ({causes})"

    def require_few_failures(self) -> None:
        if self.failures.total() > MAX_FAILED_SHARE * self.n_refits:
            raise FitError(
                f"{self.describe_failures()}, more than {MAX_FAILED_SHARE:.0%}. Simplify the model."
            )


@dataclass(frozen=True)
class Refits:
    """A block's replicates whose refits succeeded: their true effects, their data and their estimates."""

    effects: Floats
    y: Floats
    state: State
    tally: Tally


class NoRefitsError(Exception):
    """Every refit of one block failed, so it has nothing to add but its tally."""


class Block:
    def __init__(self, model: Model, replicates: slice, stream: Stream) -> None:
        self.model, self.first, self.count = model, replicates.start, replicates.stop - replicates.start
        self._stream = stream
        self._refits: dict[tuple[str, bool, Caution], Refits] = {}
        self._asked_for: set[tuple[str, bool, Caution]] = set()

    def _estimate(self, penalised: bool) -> Estimate:
        return self.model.penalised_estimate if penalised else self.model.estimate

    def simulate(
        self, scheme: str, penalised: bool = False, caution: Caution = NO_CAUTION
    ) -> tuple[Floats, Floats]:
        """The true effects and the responses."""
        state, simulator = self._estimate(penalised).inflated(caution), self.model.fitter.simulator
        rng = self._stream.child(scheme, penalised, self.first).rng()
        effects = simulator.effects(state, scheme, self.count, rng)
        return effects, simulator.responses(state, effects, rng)

    def refits(self, scheme: str, penalised: bool = False, caution: Caution = NO_CAUTION) -> Refits:
        """Computed once, however many methods ask."""
        key = (scheme, penalised, caution)
        if key not in self._refits:
            effects, y = self.simulate(*key)
            fits = self._estimate(penalised).refit(y)
            kept = fits.failure == 0 if fits.failure.any() else slice(None)
            self._refits[key] = Refits(effects[kept], y[kept], fits.state[kept], Tally.of(self.model, fits))
        self._asked_for.add(key)
        if not len(self._refits[key].state):
            raise NoRefitsError
        return self._refits[key]

    def take_tally(self) -> Tally:
        """Of the refits asked for since the last call."""
        asked_for, self._asked_for = self._asked_for, set()
        return sum((self._refits[key].tally for key in sorted(asked_for)), Tally())
