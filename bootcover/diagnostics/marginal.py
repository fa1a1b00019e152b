"""Each coefficient's standard error with the clusters ignored, under GEE, and under the mixed model."""

import warnings

import numpy as np
import pandas as pd

from bootcover.arrays import Floats, Ints
from bootcover.errors import BootcoverError
from bootcover.intervals.methods.glm import Glm, fit_glm
from bootcover.model.fitted import Model

_LINKS = {"identity": "Identity", "log": "Log", "logit": "Logit", "probit": "Probit", "cloglog": "CLogLog"}
_FAMILIES = {
    "gaussian": "Gaussian",
    "binomial": "Binomial",
    "poisson": "Poisson",
    "negative_binomial": "NegativeBinomial",
    "gamma": "Gamma",
}
_DEGENERATE = (
    1e-5  # of the naive error: the clusters' scores cancel, as when a cluster has its own coefficient
)


def compare_standard_errors(model: Model, cluster: Ints) -> pd.DataFrame:
    """GEE takes rows as independent to estimate, so it shares its estimates with the GLM."""
    estimate, ignoring, gee = _marginal(model, cluster)
    table = pd.DataFrame(
        {
            "coefficient": model.coef.index,
            "estimate_marginal": estimate,
            "estimate_mixed": model.coef.to_numpy(),
            "se_ignoring": ignoring,
            "se_gee": gee,
            "se_mixed": model.se.to_numpy(),
        }
    )
    return table.assign(
        t_ignoring=estimate / ignoring,
        t_gee=estimate / gee,
        t_mixed=table["estimate_mixed"] / table["se_mixed"],
    )


def _marginal(model: Model, cluster: Ints) -> tuple[Floats, Floats, Floats]:
    rows, coordinates = model.design.rows, model.problem.coordinates
    x, basis = coordinates.x(rows), coordinates.fixed_basis
    unknown = np.full(x.shape[1], np.nan)
    if not x.shape[1]:
        return unknown, unknown, unknown
    try:
        glm = fit_glm(model, x, model.y, rows.trials)
    except BootcoverError:  # separation
        return unknown, unknown, unknown
    is_scaled = not model.family.is_discrete and not model.design.known_variance
    naive = np.linalg.inv(glm.root @ glm.root.T) * (glm.pearson / glm.freedom if is_scaled else 1)
    ignoring, gee = (
        np.sqrt(np.maximum(np.diag(basis @ covariance @ basis.T), 0))
        for covariance in (naive, _gee_covariance(model, x, cluster, glm))
    )
    return basis @ glm.coef, ignoring, np.where(gee > _DEGENERATE * ignoring, gee, np.nan)


def _gee_covariance(model: Model, x: Floats, cluster: Ints, glm: Glm) -> Floats:
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_estimating_equations import GEE

    rows, name = model.design.rows, model.family.name
    options = {"alpha": glm.excess} if name == "negative_binomial" else {}
    family = getattr(families, _FAMILIES[name])(
        getattr(families.links, _LINKS[model.family.link])(), **options
    )
    scale = model.row_scale(rows)
    weights = (scale / scale.mean()) ** -2 if scale is not None and name == "gaussian" else rows.trials
    used = weights > 0
    with warnings.catch_warnings():
        # One step is enough, since it starts at the solution; statsmodels would warn that it is only one.
        warnings.simplefilter("ignore")
        equations = GEE(
            model.y[used] / rows.trials[used],
            x[used],
            cluster[used],
            family=family,
            offset=rows.offset[used],
            weights=weights[used],
        )
        return np.asarray(equations.fit(start_params=glm.coef.copy(), maxiter=1).cov_robust)
