"""What a working model added to the formula, in plain words."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bootcover.working.choice import FIT_ERRORS
from bootcover.working.design import Parts
from bootcover.working.fitted import WorkingModel
from bootcover.working.mode import PosteriorMode
from bootcover.working.volatility import Volatility

_FEW_PERIODS = 6
_CLEAR_GAIN = 1.5  # of log-likelihood: about a one-sided test at 5%
_NOTABLE = 0.15  # an sd of the log scale
_PART_NAMES = {
    "formula": "the formula and a prior",
    "shared": "a level shared within each period",
    "drift": "clusters that drift",
    "overdispersion": "overdispersion",
    "zeros": "extra zeros",
    "volatility": "unequal variances",
}


def explain(working: WorkingModel, new_terms: list[int]) -> list[str]:
    """Sentences: what the data needed, what was kept in case, the model, and what could not be fitted.

    `new_terms` are the formula's terms that have new clusters among the predicted rows.
    """
    found, doubtful = _findings(working)
    for term in new_terms:
        if (shape := working.shape(term)) and shape.description:
            found.append(
                f"{shape.description} effects for new clusters of {working.typed.design.terms[term].group}"
            )
    sentences = [f"Beyond the formula, the data needed: {'; '.join(found)}."] if found else []
    if doubtful:
        sentences.append(f"Allowed for, as the data cannot rule it out: {'; '.join(doubtful)}.")
    if (
        working.choice
        and working.choice.mode.design.shared_term is not None
        and working.panel.n_periods < _FEW_PERIODS
    ):
        sentences.append(
            f"With {working.panel.n_periods} period(s) there are too few to learn how far clusters move "
            "together, so the intervals are cautious, above all for sums over clusters."
        )
    if working.choice:
        sentences.append(f"Working model: {_describe(working.choice.mode)}.")
    elif not found and not working.failures:
        sentences.append("The data needed nothing beyond the formula, which is the working model.")
    if working.panel.periods is None:
        sentences.append("The model has no periods, so nothing is allowed for changes over time.")
    for part, cause in working.failures.items():
        used = "the working model named here" if working.choice else "the formula alone"
        sentences.append(f"A model with {_PART_NAMES[part]} could not be fitted, so {used} is used. {cause}")
    return sentences


def _describe(mode: PosteriorMode) -> str:
    design = mode.design
    options = [
        f'{name}="{value}"'
        for name in ("zero_inflation", "hurdle", "dispersion")
        if (value := design.options[name])
    ]
    if mode.parts.scales is not None:
        options.append("each cluster's variances scaled")
    return ", ".join([design.formula, f"family {design.family}", *options])


def _findings(working: WorkingModel) -> tuple[list[str], list[str]]:
    """Those that the data show clearly, and those that they do not."""
    found: list[str] = []
    doubtful: list[str] = []
    if working.choice:
        mode = working.choice.mode
        for words, without in _parts(mode):
            (found if _is_clear(mode, without) else doubtful).append(words)
        if working.momentum:
            found.append("momentum, so that a rise or fall tends to go on")
        if (volatility := working.choice.volatility) and volatility.gain > 2 * _CLEAR_GAIN:
            found += _volatility(volatility, mode)
    return found, doubtful


def _parts(mode: PosteriorMode) -> Iterator[tuple[str, Parts]]:
    """Each added part in words, and the parts without it."""
    parts, typed, model = mode.parts, mode.typed, mode.model
    scale = "" if typed.family.link == "identity" else f" on the {typed.family.link} scale"
    if parts.overdispersion:
        yield f"more noise than the {typed.family.name} family has", replace(parts, overdispersion=False)
    if parts.zeros:
        share = float(np.mean(model.extras(mode.design.rows).zero))
        yield f"extra zeros, in {share:.1%} of rows", replace(parts, zeros=False)
    for place, block in enumerate(model.random[len(typed.design.terms) :]):
        rho = block.corr[0] ** mode.panel.steps_per_period
        step = f"about {block.sd[0] * np.sqrt(2 * (1 - rho)):.2g} a period{scale}"
        if place < len(parts.drifts):
            others = parts.drifts[:place] + parts.drifts[place + 1 :]
            yield f"drift within each {block.group} ({step})", replace(parts, drifts=others)
        else:
            yield f"periods that move all clusters together ({step})", replace(parts, shared=False)


def _is_clear(mode: PosteriorMode, without: Parts) -> bool:
    try:
        simpler = PosteriorMode(mode.typed, mode.panel, without, mode)
    except FIT_ERRORS:
        return True
    return mode.loglik - simpler.loglik > _CLEAR_GAIN


def _volatility(volatility: Volatility, mode: PosteriorMode) -> Iterator[str]:
    if abs(volatility.slope) > _NOTABLE:
        yield f"{'more' if volatility.slope > 0 else 'less'} variation at large means than the family says"
    if volatility.cluster_sd > _NOTABLE and mode.panel.clusters is not None:
        group = mode.design.terms[mode.panel.clusters].group
        yield f"more variation in some clusters of {group} than in others"
    if volatility.period_sd > _NOTABLE:
        yield "more variation in some periods than in others"
    if volatility.row_sd > 2 * _NOTABLE:
        yield "heavy tails"


def describe_widening(ratio: float) -> str:
    change = f"{abs(ratio - 1):.0%} {'wider' if ratio >= 1 else 'narrower'} than"
    change = f"{ratio:.1f} times as wide as" if ratio >= 2 else change
    return f"These intervals are typically {change} the pivot's, which trust the formula."
