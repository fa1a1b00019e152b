"""What clustering costs: intraclass correlations, the design effect and credibility weights.

An *observation* is a row, or in a binomial model one trial. Everything is given the covariates.
"""

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import polygamma

from bootcover.arrays import Floats
from bootcover.diagnostics.grouping import parents
from bootcover.model.effects import distinct_rows
from bootcover.model.families import Family
from bootcover.model.fitted import Model

ALL = "all"
_LATENT_NOISE = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
_NODES = 48


def shared_variance(family: Family, eta: Floats, shared: Floats, total: Floats) -> Floats:
    """The covariance of two like observations, whose etas share `shared` of their variance `total`."""
    if family.link == "identity":
        return shared
    mean = family.integrated_mean(eta, total)
    if family.link == "log":
        return mean**2 * np.expm1(shared)
    nodes, weights = hermegauss(_NODES)
    own = np.maximum(total - shared, 0)
    deviations = (family.integrated_mean(eta + np.sqrt(shared) * node, own) - mean for node in nodes)
    return sum(weight * each**2 for weight, each in zip(weights, deviations, strict=True)) / weights.sum()


class _Variances:
    """Each row's variances under the fitted model, on the link scale and on that of the response."""

    def __init__(self, model: Model) -> None:
        self.model, self.family, self.rows = model, model.family, model.design.rows
        self.eta = self.rows.x @ model.coef.to_numpy() + self.rows.offset
        self.by_term = np.array(
            [
                np.maximum(((rows.z @ block.covariance) * rows.z).sum(axis=1), 0)
                for rows, block in zip(self.rows.terms, model.random, strict=True)
            ]
        )
        self.total = self.by_term.sum(axis=0)
        self.mean = self.family.integrated_mean(self.eta, self.total)

    def average(self, values: Floats | float) -> float:
        return float((values * self.rows.trials).sum() / self.rows.trials.sum())

    def shared(self, terms: list[int]) -> Floats:
        return shared_variance(self.family, self.eta, self.by_term[terms].sum(axis=0), self.total)

    def response(self) -> Floats:
        """Of one observation, with the effects integrated out."""
        family, scale = self.family, self.model.row_scale(self.rows)
        at_mean = family.variance(self.mean, 1, scale)
        if family.name == "binomial":
            return at_mean
        between = self.shared(list(range(len(self.by_term))))
        return at_mean + between + (between / scale if scale is not None and family.has_shape else 0)

    def latent_noise(self) -> float:
        """On the link scale. For counts it is the lognormal approximation, at the mean count."""
        family, shape = self.family, self.model.shape
        if family.name == "binomial":
            return _LATENT_NOISE[family.link]
        if family.name == "gaussian":
            return self.average(family.variance(self.mean, 1, self.model.row_scale(self.rows)))
        if family.name == "gamma":
            return float(polygamma(1, shape))
        return float(np.log1p(1 / self.average(self.mean) + (1 / shape if shape else 0)))


def _variance_of_totals(model: Model, term: int, loading: Floats) -> float:
    """The variance of the sum over rows of `loading` times the term's part of eta."""
    rows, block = model.design.rows.terms[term], model.random[term]
    if rows.step is None:
        sums = np.array([np.bincount(rows.cluster, loading * column) for column in rows.z.T])
        return float((block.covariance @ sums * sums).sum())
    site, example = distinct_rows(rows.cluster, rows.step)
    sums, same = np.bincount(site, loading), np.diff(rows.cluster[example], prepend=-1) == 0
    decay = same * np.nan_to_num(block.corr[0]) ** (same * np.diff(rows.step[example], prepend=0))
    carried = variance = 0.0
    for value, factor in zip(sums.tolist(), decay.tolist(), strict=True):
        variance += value * (value + 2 * factor * carried)
        carried = factor * carried + value
    return variance * float(block.sd[0]) ** 2


def _factors(model: Model) -> dict[str, list[int]]:
    factors: dict[str, list[int]] = {}
    for index, term in enumerate(model.design.terms):
        factors.setdefault(term.group, []).append(index)
    return factors


def design_effects(model: Model) -> pd.DataFrame:
    """A row per grouping factor and, where there are several, a last row for all of them together.

    The design effect is the variance of the grand total over what independent observations would give.
    """
    design, variances = model.design, _Variances(model)
    trials, response = design.rows.trials, variances.average(variances.response())
    latent = variances.average(variances.total) + variances.latent_noise()
    table = {}
    for group, terms in _factors(model).items():
        outer, own = parents(design, terms[0]), variances.by_term[terms].sum(axis=0)
        shared = np.maximum(variances.shared(terms + outer) - variances.shared(outer), 0)
        loading = trials * np.sqrt(np.divide(shared, own, out=np.zeros_like(own), where=own > 0))
        pairs = sum(_variance_of_totals(model, term, loading) for term in terms) - (trials * shared).sum()
        table[group] = {
            "n_clusters": len(design.terms[terms[0]].levels),
            "icc": variances.average(shared) / response,
            "icc_link": variances.average(own) / latent,
            "design_effect": pairs / (trials.sum() * response),
        }
    frame = pd.DataFrame.from_dict(table, orient="index").astype({"n_clusters": "Int64"})
    if len(frame) > 1:
        frame = pd.concat([frame, frame.drop(columns="n_clusters").sum().to_frame(ALL).T])
    frame["design_effect"] += 1
    frame = frame.assign(n=int(trials.sum()), effective_n=trials.sum() / frame["design_effect"])
    return frame.reset_index(names="group")


def credibility(model: Model) -> pd.DataFrame:
    """The share of each effect's prior variance that the data remove: n / (n + k) in Bühlmann's model."""
    design, sites = model.design, model.problem.effects.site_cluster
    prior, size = [], []
    for rows, block, cluster in zip(design.rows.terms, model.random, sites, strict=True):
        prior.append(np.tile(block.sd, len(cluster)))
        size.append(np.repeat(np.bincount(rows.cluster, design.rows.size)[cluster], len(block.sd)))
    sd = np.concatenate(prior)
    left = np.divide(model.effects["sd"].to_numpy(), sd, out=np.ones_like(sd), where=sd > 0) ** 2
    labels = model.effects[["group", "level", "term"]]
    return labels.assign(size=np.concatenate(size), credibility=np.clip(1 - left, 0, 1))
