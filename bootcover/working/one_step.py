"""The error of predicting each fitted row from the earlier rows of its cluster, under a working model.

Rows are linearised on the link scale, and effects that clusters share are taken as known. Under the model
the standardised errors are independent, so they show where its variances are too large or too small.
"""

from dataclasses import dataclass, replace

import numpy as np

from bootcover.arrays import Floats, Ints
from bootcover.model.placement import Placement
from bootcover.working.mode import PosteriorMode
from bootcover.working.noise import link_noise

_LATEST_ROWS = 40  # of a cluster
_MOST_NOISE = 0.3  # variance on the link scale, past which a row is too far from normal to be of use
_NUDGE = 0.01


@dataclass(frozen=True)
class OneStepErrors:
    """One value for each row that is of use, sorted by cluster."""

    row: Ints
    cluster: Ints
    square: Floats  # of the standardised error
    share: Floats  # of its variance that grows with the cluster's drift and noise
    predicted: Floats  # eta, from the earlier rows
    typical_sd: float  # of drift and noise on the link scale, over all rows


def _latest_rows(mode: PosteriorMode, cluster: Ints, eta: Floats) -> Ints:
    """(clusters, rows) in time order, padded with -1. The order within a period is not the table's."""
    canonical = np.lexsort((np.round(eta / (np.ptp(eta) + 1e-300), 4), mode.y, mode.panel.steps, cluster))
    shuffled = canonical[np.random.default_rng(0).permutation(len(canonical))]
    order = shuffled[np.lexsort((mode.panel.steps[shuffled], cluster[shuffled]))]
    counts = np.bincount(cluster)
    width = int(min(_LATEST_ROWS, counts.max(), np.ceil(3 * counts.mean())))
    kept = np.minimum(counts, width)
    place = (np.cumsum(counts) - kept)[:, None] + np.arange(width)
    return np.where(np.arange(width) < kept[:, None], order[np.minimum(place, len(order) - 1)], -1)


def _covariance(mode: PosteriorMode, term: int, index: Ints) -> Floats:
    """Of one term's effects on each cluster's rows."""
    random, own = mode.problem.terms[term], mode.design.rows.terms[term]
    z, cluster = own.z[index] * (index >= 0)[:, :, None], own.cluster[index]
    covariance = z @ random.covariance(mode.state)[0] @ z.transpose(0, 2, 1)
    covariance *= cluster[:, :, None] == cluster[:, None]
    if own.step is not None:
        step = own.step[index]
        covariance *= random.autocorrelation(mode.state).item() ** np.abs(step[:, :, None] - step[:, None])
    return covariance


def one_step_errors(mode: PosteriorMode) -> OneStepErrors:
    problem, design, state, typed = mode.problem, mode.design, mode.state, mode.typed
    rows, family, grouping = design.rows, replace(problem.family, zeros=None), mode.panel.clusters
    cluster = np.arange(len(rows)) if grouping is None else typed.design.rows.terms[grouping].cluster
    is_local = [grouping is not None and design.is_within(k, grouping) for k in range(len(design.terms))]

    eta = mode.model.eta
    mean, slope, _ = family.working_moments(eta, rows.trials, problem.extras(state, rows))
    sampling, noise = link_noise(problem, state.point, state.sigma, eta)
    is_seen = np.isfinite(sampling) & ((mode.y != 0) | (not problem.family.zeros))
    residual = ((family.working(np.where(is_seen, mode.y, 1)) - mean) / np.where(is_seen, slope, np.inf))[0]
    if family.link == "log" and not family.is_signed and not family.is_profiled:
        residual = 3 * (np.cbrt(1 + residual) - 1)  # which takes out most of the skewness
    local = Placement(problem, rows, [not each for each in is_local])
    deviation = residual + local.add_effects(np.zeros((1, 1)), state, state.modes)[0]

    index = _latest_rows(mode, cluster, eta[0])
    index = np.where(is_seen[index], index, -1)
    present, identity = index >= 0, np.eye(index.shape[1])
    steady = identity * np.where(present, sampling[index], 1)[:, None]
    scalable = identity * np.where(present, noise[index], 0)[:, None]
    for term in np.flatnonzero(is_local).tolist():
        part = scalable if term == design.drift_term else steady
        part += _covariance(mode, term, index)
    root, nudged = (np.linalg.cholesky(steady + factor * scalable) for factor in (1, 1 + _NUDGE))
    sd = np.diagonal(root, axis1=1, axis2=2)
    error = np.linalg.solve(root, (deviation[index] * present)[:, :, None])[:, :, 0]
    share = np.clip((np.diagonal(nudged, axis1=1, axis2=2) ** 2 / sd**2 - 1) / _NUDGE, 0, 1)

    # A cluster's first row shows its level, and not its volatility.
    is_later = present & (np.cumsum(present, axis=1) > (grouping is not None))
    useful = is_later & (share > 1e-3)
    if not family.is_profiled and family.link != "identity":
        # Judged by the formula's own fit, which a single row hardly moves.
        variance = np.add(*link_noise(problem, state.point, state.sigma, typed.eta))
        useful &= variance[index] < _MOST_NOISE * family.eta_unit**2
    n_known = rows.x.shape[1] + sum(
        term.n_sites for term, own in zip(problem.terms, is_local, strict=True) if not own
    )
    return OneStepErrors(
        row=index[useful],
        cluster=np.nonzero(useful)[0],
        square=error[useful] ** 2 / max(1 - n_known / len(rows), 0.5),
        share=share[useful],
        predicted=((eta[0] + residual)[index] - sd * error)[useful],
        typical_sd=float(np.sqrt(np.median((share * sd**2)[is_later]))) if is_later.any() else 0.0,
    )
