"""The arguments of a fit, parsed and checked against each other before any data are read."""

from dataclasses import dataclass

from bootcover.design.response import FAMILIES, Response, describe_response
from bootcover.errors import BootcoverError, require_choice
from bootcover.formula.parsing import Formula, parse_dispersion, parse_formula
from bootcover.formula.syntax import column_names
from bootcover.formula.terms import Terms


@dataclass(frozen=True, eq=False)
class Specification:
    formula: Formula
    response: Response
    dispersion: Terms
    noise_column: str | None  # Gaussian weights, or known variances
    known_variance: bool

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that the rows to be predicted must have."""
        spread = column_names(self.dispersion.used())
        return tuple(dict.fromkeys((*self.formula.covariates, *spread, *self.response.trial_columns)))


def specify(
    formula: str, family: str, weights: str | None, dispersion: str | None, known_variance: str | None
) -> Specification:
    require_choice("family", family, FAMILIES)
    for option, column in (("weights", weights), ("known_variance", known_variance)):
        if column is not None and not isinstance(column, str):
            raise BootcoverError(f"{option} must be the name of a column, not {type(column).__name__}.")
    if weights is not None and family not in ("gaussian", "binomial"):
        raise BootcoverError(
            f"weights are not supported in the {family} family, only as Gaussian precisions or binomial "
            "trials. For exposure use offset(log(exposure))."
        )
    for option, given in (("dispersion", dispersion), ("known_variance", known_variance)):
        if given is not None and family != "gaussian":
            raise BootcoverError(f"{option} is supported only in the gaussian family, not in {family}.")
    if known_variance is not None and (weights is not None or dispersion is not None):
        raise BootcoverError(
            "known_variance fixes each row's variance, so give neither weights nor dispersion."
        )
    parsed = parse_formula(formula)
    return Specification(
        parsed,
        describe_response(parsed.response, family, weights),
        parse_dispersion(dispersion),
        weights if family == "gaussian" and known_variance is None else known_variance,
        known_variance is not None,
    )
