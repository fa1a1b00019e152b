"""What clustering costs: intraclass correlations, the design effect and credibility weights.

An *observation* is a row, or in a binomial model one trial. Everything is given the covariates.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss

from bootcover.arrays import Floats
from bootcover.diagnostics.grouping import parents
from bootcover.families import Extras, Family
from bootcover.model.effects import distinct_rows
from bootcover.model.fitted import Model

ALL = "all"
_NODES = 48


def shared_variance(
    family: Family, eta: Floats, shared: Floats, total: Floats, trials: Any, extras: Extras
) -> Floats:
    """The covariance of two like observations, whose etas share `shared` of their variance `total`."""
    if family.link == "identity":
        return shared
    mean = family.integrated_mean(eta, total, trials, extras)
    if family.link == "log" and family.mean_is_proportional:
        return mean**2 * np.expm1(shared)
    nodes, weights = hermegauss(_NODES)
    own = np.maximum(total - shared, 0)
    deviations = (
        family.integrated_mean(eta + np.sqrt(shared) * node, own, trials, extras) - mean for node in nodes
    )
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
        ).reshape(-1, len(self.rows))
        self.total = self.by_term.sum(axis=0)
        self.extras = model.extras(self.rows)
        self.mean = self.family.integrated_mean(self.eta, self.total, self.rows.trials, self.extras)

    def average(self, values: Floats | float) -> float:
        return float((values * self.rows.trials).sum() / self.rows.trials.sum())

    def shared(self, terms: list[int]) -> Floats:
        return shared_variance(
            self.family, self.eta, self.by_term[terms].sum(axis=0), self.total, self.rows.trials, self.extras
        )

    def response(self) -> Floats:
        """Of one observation, with the effects integrated out."""
        if self.family.has_trials:
            return self.mean * (1 - self.mean)
        return self._noise() + self.shared(list(range(len(self.by_term))))

    def _noise(self) -> Floats:
        """Of a row given its effects, averaged over them."""
        family, trials = self.family, self.rows.trials
        return family.average(
            lambda at: family.variance(at, trials, self.extras), self.eta, self.total, power=1.5
        )

    def within_rows(self) -> float:
        """What the trials of a row add to the total's variance by sharing its overdispersion or its zero."""
        if not (self.family.has_trials and self.family.extras):
            return 0.0
        between = self.shared(list(range(len(self.by_term))))
        return float(np.sum(self._noise() - self.rows.trials * (self.response() - between)))

    def latent_noise(self) -> float:
        """On the link scale. For counts it is the lognormal approximation, at the mean count."""
        location = self.average(self.family.integrated_location(self.eta, self.total))
        return self.average(self.family.link_variance(location, self.extras))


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
    table = table or {ALL: {"n_clusters": np.nan, "icc": 0.0, "icc_link": 0.0, "design_effect": 0.0}}
    frame = pd.DataFrame.from_dict(table, orient="index").astype({"n_clusters": "Int64"})
    if len(frame) > 1:
        frame = pd.concat([frame, frame.drop(columns="n_clusters").sum().to_frame(ALL).T])
    frame["design_effect"] += 1
    frame.loc[frame.index[-1], "design_effect"] += variances.within_rows() / (trials.sum() * response)
    frame = frame.assign(n=int(trials.sum()), effective_n=trials.sum() / frame["design_effect"])
    return frame.reset_index(names="group")


def credibility(model: Model) -> pd.DataFrame:
    """The share of each effect's prior variance that the data remove: n / (n + k) in Bühlmann's model."""
    design, sites = model.design, model.problem.effects.site_cluster
    prior, size = [np.empty(0)], [np.empty(0)]
    for rows, block, cluster in zip(design.rows.terms, model.random, sites, strict=True):
        prior.append(np.tile(block.sd, len(cluster)))
        size.append(np.repeat(np.bincount(rows.cluster, design.rows.size)[cluster], len(block.sd)))
    sd = np.concatenate(prior)
    left = np.divide(model.effects["sd"].to_numpy(), sd, out=np.ones_like(sd), where=sd > 0) ** 2
    labels = model.effects[["group", "level", "term"]]
    return labels.assign(size=np.concatenate(size), credibility=np.clip(1 - left, 0, 1))
