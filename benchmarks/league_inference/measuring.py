"""What is measured on a cell. Each function yields a data set, a subject, a method and an outcome.

The outcome is whether the interval held or the test rejected. A missing limit is a miss, and a data set that
cannot be fitted is recorded under the subject `refused`.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np

import bootcover as bc
from bootcover.inference.bootstrap import run_bootstrap
from bootcover.inference.bootstrap_limits import hull
from bootcover.inference.confidence import LIKELIHOOD_METHODS, likelihood_limits
from bootcover.inference.likelihood_ratio import LikelihoodRatioTest
from bootcover.inference.quantities import Quantity, named_quantities
from bootcover.inference.replicates import INTERVAL_METHODS
from bootcover.resampling.streams import Stream
from league_inference.cells import SD, Cell

LEVEL, ALPHA, N_BOOT = 0.95, 0.05, 199
# These spare most of the work. An estimate within 1.5 standard errors of the truth is taken as covered, and
# a coefficient whose chi-square p-value is over 0.2 as not significant.
SURELY_COVERED, SURELY_NOT_SIGNIFICANT = 1.5, 0.2
SD_SHARE = 4  # an sd's interval is found in one data set of these

Outcome = tuple[int, str, str, float]


def _held(
    dataset: int, method: str, cell: Cell, asked: list[Quantity], limits: np.ndarray
) -> Iterator[Outcome]:
    for quantity, (lower, upper) in zip(asked, limits, strict=True):
        yield dataset, quantity.name, method, bool(lower <= cell.truth[quantity.name] <= upper)


def default_intervals(cell: Cell, count: int) -> Iterator[Outcome]:
    for k, model in enumerate(cell.fits(count)):
        if isinstance(model, bc.BootcoverError):
            yield k, "refused", "", True
            continue
        asked, errors = [] if k % SD_SHARE else [SD], model.se
        for name in ("w", "x"):
            if abs(model.coef[name] - cell.truth[name]) < SURELY_COVERED * errors[name]:
                yield k, name, "adjusted", True
            else:
                asked.append(name)
        if asked:
            quantities = named_quantities(model, asked)
            yield from _held(
                k, "adjusted", cell, quantities, likelihood_limits(model, quantities, LEVEL, "adjusted")
            )


def every_method(cell: Cell, count: int) -> Iterator[Outcome]:
    for k, model in enumerate(cell.fits(count)):
        if isinstance(model, bc.BootcoverError):
            yield k, "refused", "", True
            continue
        asked, replicates = named_quantities(model, ["w", SD]), run_bootstrap(model, N_BOOT, Stream(k))
        for method in LIKELIHOOD_METHODS:
            yield from _held(k, method, cell, asked, likelihood_limits(model, asked, LEVEL, method))
        for method in INTERVAL_METHODS:
            yield from _held(k, method, cell, asked, replicates.limits(asked, LEVEL, method))


def schemes(cell: Cell, count: int) -> Iterator[Outcome]:
    """A scheme's default interval is the hull of the adjusted one and its own, which always overlap."""
    for k, model in enumerate(cell.fits(count)):
        assert isinstance(model, bc.Model), model
        asked = named_quantities(model, ["w", "x", SD])
        adjusted = likelihood_limits(model, asked, LEVEL, "adjusted")
        yield from _held(k, "adjusted", cell, asked, adjusted)
        for scheme in ("cluster", "residual", "wild") if cell.family == "gaussian" else ("cluster",):
            replicates = run_bootstrap(model, N_BOOT, Stream(k), scheme)
            own = [
                replicates.limits(asked[:2], LEVEL, "studentised"),
                replicates.limits(asked[2:], LEVEL, "percentile"),
            ]
            yield from _held(k, f"{scheme} alone", cell, asked, np.vstack(own))
            yield from _held(k, scheme, cell, asked, hull(np.vstack(own), adjusted))


def tests(cell: Cell, count: int) -> Iterator[Outcome]:
    """Of `w`, and of the last random effect where it has no variance. They are fitted as `compare` would."""
    smaller = "y ~ x + w + (1 | g)" if cell.slope_sd else "y ~ x + w"
    by_ml = {"reml": False}
    for subject, null, options in (
        ("w", cell.formula.replace("w + ", ""), by_ml),
        ("variance", smaller, {"reduced": True}),
    ):
        pairs = zip(cell.fits(count, null, **options), cell.fits(count, **options), strict=True)
        for k, (small, large) in enumerate(pairs):
            if isinstance(small, bc.BootcoverError) or isinstance(large, bc.BootcoverError):
                yield k, "refused", "", True
                continue
            test = LikelihoodRatioTest(small, large)
            is_possible = test.p_chisq < SURELY_NOT_SIGNIFICANT if subject == "w" else test.statistic > 0
            yield k, subject, "chi-square", test.p_chisq <= ALPHA
            yield k, subject, "bootstrap", is_possible and test.bootstrap(N_BOOT, Stream(k)).p_value <= ALPHA


def time_per_replicate(run: Callable[..., object]) -> float:
    """In CPU seconds: the median of five runs at the default number of replicates."""
    seconds = []
    for seed in range(5):
        started = time.process_time()
        run(n_boot=1999, seed=seed, n_jobs=1)
        seconds.append(time.process_time() - started)
    return float(np.median(seconds)) / 1999
