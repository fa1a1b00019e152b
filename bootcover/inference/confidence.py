"""`Model.confint`: confidence intervals by any method."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from bootcover.arrays import Floats
from bootcover.blas import one_blas_thread
from bootcover.errors import BootcoverError, require_choice
from bootcover.inference.bootstrap import bootstrap
from bootcover.inference.profile import profile_limits
from bootcover.inference.quantities import (
    Quantity,
    Statistic,
    StatisticValues,
    limits_table,
    named_quantities,
    values_of,
)
from bootcover.inference.replicates import INTERVAL_METHODS
from bootcover.model.fitted import Model
from bootcover.model.standard_errors import standard_errors
from bootcover.resampling.blocks import require_count
from bootcover.resampling.quantiles import require_probability, require_replicates

LIKELIHOOD_METHODS = ("adjusted", "profile", "wald")
METHODS = (*LIKELIHOOD_METHODS, *INTERVAL_METHODS)


def confint(
    model: Model,
    level: float = 0.95,
    method: str | None = None,
    *,
    parameters: Sequence[str] | str | None = None,
    statistic: Statistic | None = None,
    n_boot: int = 1999,
    scheme: str = "redraw",
    seed: int | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The table's `attrs` hold the method, the level and a bootstrap's seed."""
    require_probability("level", level)
    if method is None:
        method = "adjusted" if scheme == "redraw" else "auto"
    method = {"Wald": "wald", "BCa": "bca", "studentized": "studentised"}.get(str(method), method)
    require_choice("interval method", method, (*METHODS, "auto"))
    quantities = named_quantities(model, parameters)
    if method not in LIKELIHOOD_METHODS:
        require_count("n_boot", n_boot)
        require_replicates(n_boot, level)
        replicates = bootstrap(model, n_boot, scheme=scheme, statistic=statistic, seed=seed, n_jobs=n_jobs)
        table = replicates.confint(level, method, parameters=parameters)
        table.attrs.update(method=method, level=level, seed=replicates.seed)
        return table
    if scheme != "redraw":
        raise BootcoverError(
            f"The method {method!r} draws no replicates. Leave out the method or the scheme."
        )
    if statistic is not None:
        own = StatisticValues(model, statistic)
        own.require_parametric("an interval from the likelihood", 'method="bca" or "percentile"')
        quantities += own.quantities
    with one_blas_thread():
        if method == "wald":
            limits = _wald_limits(model, quantities, level)
        else:
            limits = profile_limits(model, quantities, level, adjusted=method == "adjusted")
    table = limits_table(quantities, limits)
    table.attrs.update(method=method, level=level)
    return table


def _wald_limits(model: Model, quantities: list[Quantity], level: float) -> Floats:
    """Symmetric in the log of what is positive, and the logit of what is bounded. A boundary has none."""
    errors = standard_errors(model.problem, model.state, model.y, partial(values_of, quantities))[0]
    limits = np.full((len(quantities), 2), np.nan)
    for row, (quantity, error) in enumerate(zip(quantities, errors, strict=True)):
        (low, high), estimate = quantity.limits, quantity.estimate
        error = model.se[quantity.name] if quantity.is_coefficient else error
        reach = error * ndtri([(1 - level) / 2, (1 + level) / 2])
        if low == -np.inf:
            limits[row] = estimate + reach
        elif low < estimate < high == np.inf:
            with np.errstate(over="ignore"):
                limits[row] = estimate * np.exp(reach / estimate)
        elif low < estimate < high:
            share = (estimate - low) / (high - low)
            limits[row] = low + (high - low) * expit(logit(share) + reach / ((high - estimate) * share))
    return limits
