"""The true parameters of a scenario, matched to the columns and terms of its design."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bootcover.arrays import Floats
from bootcover.design import Design
from bootcover.errors import BootcoverError, did_you_mean
from bootcover.model.fitted import Model
from bootcover.studies.schema import TruthSpec


@dataclass(frozen=True, eq=False)
class Parameters:
    coef: Floats
    random: list[tuple[Floats, Floats]]  # sd and corr for each term
    log_sigma: Floats | None  # a coefficient for each column of the dispersion formula
    shape: float | None


def true_parameters(truth: TruthSpec, design: Design, fitted: Model | None) -> Parameters:
    """The study's values. Where it gives none, those of the model `fitted` to the user's data."""
    groups = [term.group for term in design.terms]
    widths = [len(term.names) for term in design.terms]
    pairs = [1 if term.ar1 else k * (k - 1) // 2 for term, k in zip(design.terms, widths, strict=True)]
    coefs: list[Floats | None] = [None] * len(design.x_names)
    sds: list[Floats | None] = [None] * len(groups)
    corrs = [None if term.ar1 else np.zeros(n) for term, n in zip(design.terms, pairs, strict=True)]
    if fitted is not None:
        coefs = list(np.asarray(fitted.coef)[:, None])
        sds, corrs = [block.sd for block in fitted.random], [block.corr for block in fitted.random]

    named = {"(Intercept)" if key.lower() == "intercept" else key: v for key, v in truth.coef.items()}
    coef = _deal("coef", named, design.x_names, [1] * len(coefs), coefs)
    sd, corr = _deal("sd", truth.sd, groups, widths, sds), _deal("corr", truth.corr, groups, pairs, corrs)
    if any((values < 0).any() for values in sd):
        raise BootcoverError("truth.sd: a standard deviation cannot be negative.")
    if any((np.abs(values) > 1).any() for values in corr):
        raise BootcoverError("truth.corr: a correlation lies between -1 and 1.")
    return Parameters(
        np.array(coef).ravel(),
        list(zip(sd, corr, strict=True)),
        _log_sigma(truth, design, fitted),
        _shape(truth, fitted),
    )


def _deal(
    key: str,
    given: dict[str, list[float]],
    owners: Sequence[str],
    lengths: Sequence[int],
    defaults: Sequence[Floats | None],
) -> list[Floats]:
    """Hand numbers out to their owners: by name, or under the name "" to all in order."""
    dealt = list(defaults)
    for name, numbers in given.items():
        places = [place for place, owner in enumerate(owners) if name in ("", owner)]
        if name and not places:
            hint = did_you_mean(name[:60], owners)
            raise BootcoverError(f"truth.{key}: the formula has no {name!r:.60}.{hint}")
        if len(numbers) != (needed := sum(lengths[place] for place in places)):
            listed = ", ".join(repr(owners[place]) for place in places if lengths[place]) or "this formula"
            raise BootcoverError(f"truth.{key} needs {needed} number(s), for {listed}, not {len(numbers)}.")
        parts = np.split(np.array(numbers, dtype=float), np.cumsum([lengths[place] for place in places]))
        for place, part in zip(places, parts, strict=False):
            dealt[place] = part
    if missing := [repr(owner) for owner, values in zip(owners, dealt, strict=True) if values is None]:
        raise BootcoverError(f"truth.{key} gives no value for {', '.join(missing)}.")
    return [np.asarray(values, dtype=float) for values in dealt]


def _log_sigma(truth: TruthSpec, design: Design, fitted: Model | None) -> Floats | None:
    if truth.family != "gaussian" or design.known_variance:
        if truth.sigma:
            raise BootcoverError("truth.sigma is only for Gaussian models without known_variance. Remove it.")
        return None
    if not truth.sigma and fitted is not None:
        return np.asarray(fitted.log_sigma_coef)
    if len(truth.sigma) != (needed := design.rows.dispersion.shape[1]):
        ratios = f", then its ratio for each of {', '.join(design.dispersion_names[1:])}" * (needed > 1)
        raise BootcoverError(f"truth.sigma must give the residual standard deviation{ratios}.")
    return np.log(truth.sigma)


def _shape(truth: TruthSpec, fitted: Model | None) -> float | None:
    shape = truth.shape or (None if fitted is None else fitted.shape)
    if (shape is not None) != (truth.family in ("negative_binomial", "gamma")):
        need = "needs a" if shape is None else "has no"
        raise BootcoverError(f"truth.shape: the family {truth.family!r} {need} shape.")
    return shape
