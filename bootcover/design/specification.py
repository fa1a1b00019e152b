"""The arguments of a fit, parsed and checked against each other before any data are read."""

from dataclasses import dataclass
from typing import Any

from bootcover.design.response import Response, describe_response
from bootcover.errors import BootcoverError
from bootcover.families import HURDLE, INFLATED, Family, get_family, names_where
from bootcover.formula.parsing import Formula, parse_formula, parse_predictor
from bootcover.formula.syntax import column_names
from bootcover.formula.terms import Terms


@dataclass(frozen=True, eq=False)
class Specification:
    formula: Formula
    response: Response
    extras: dict[str, Terms]  # the formulas of the "dispersion" and of the chance of a "zero"
    noise_column: str | None  # weights, or known variances
    known_variance: bool

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the rows to be predicted must have."""
        extras = column_names([node for terms in self.extras.values() for node in terms.used()])
        return tuple(dict.fromkeys((*self.formula.covariates, *extras, *self.response.trial_columns)))

    @property
    def measures(self) -> set[str]:
        """The columns of the response and of its size, which cannot be time."""
        noise, offsets = filter(None, [self.noise_column]), column_names(self.formula.offsets)
        return {*self.response.columns, *self.response.trial_columns, *noise, *offsets}


def specify(formula: str, family_name: str, options: dict[str, Any]) -> Specification:
    """`options` has weights, dispersion, known_variance, zero_inflation and hurdle."""
    zeros = [option for option in (INFLATED, HURDLE) if options[option] is not None]
    if len(zeros) > 1:
        raise BootcoverError("Give zero_inflation or hurdle, not both: a hurdle accounts for every zero.")
    family = get_family(family_name, None, *zeros)
    weights, known = options["weights"], options["known_variance"]
    _require_options(family, weights, options["dispersion"], known)
    parsed, zero = parse_formula(formula), family.zeros or INFLATED
    extras = {
        "dispersion": parse_predictor(options["dispersion"], "dispersion"),
        "zero": parse_predictor(options[zero], zero),
    }
    response = describe_response(parsed.response, family, weights)
    noise_column = known or (weights if family.takes_weights else None)
    return Specification(parsed, response, extras, noise_column, known_variance=known is not None)


def _require_options(family: Family, weights: Any, dispersion: Any, known_variance: Any) -> None:
    for option, column in (("weights", weights), ("known_variance", known_variance)):
        if column is not None and not isinstance(column, str):
            raise BootcoverError(f"{option} must be the name of a column, not {type(column).__name__}.")
    if weights is not None and not (family.takes_weights or family.has_trials):
        raise BootcoverError(
            f"weights are not supported in the {family.name} family, only as binomial trials or as the "
            f"precisions of {names_where('takes_weights')}. For exposure use offset(log(exposure))."
        )
    if dispersion is not None and not family.dispersion:
        raise BootcoverError(
            f"dispersion is not supported in the {family.name} family, whose mean fixes its variance. "
            f"Use family={family.overdispersed!r}."
        )
    if known_variance is not None and not family.is_linear:
        raise BootcoverError(
            f"known_variance is supported only in the gaussian family, not in {family.name}."
        )
    if known_variance is not None and (weights is not None or dispersion is not None):
        raise BootcoverError(
            "known_variance fixes each row's variance, so give neither weights nor dispersion."
        )
