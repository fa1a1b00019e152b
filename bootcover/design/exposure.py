"""Rows that are each the sum of so many independent units."""

from dataclasses import replace

import numpy as np
from scipy.sparse import diags_array, issparse

from bootcover.arrays import Floats
from bootcover.design.arrays import Rows
from bootcover.errors import BootcoverError
from bootcover.families import Family, names_where
from bootcover.tables.columns import Columns


def require_sums(family: Family) -> None:
    if family.has_trials:
        raise BootcoverError(
            f"exposure is not for the {family.name} family, whose trials say how many units a row holds. For "
            "the chance of any event in a time at risk, use link='cloglog' and offset(log(exposure))."
        )
    if not family.takes_exposure:
        raise BootcoverError(
            f"exposure is not for the {family.name} family, since a sum of its outcomes is not in it. Use "
            f"{names_where('takes_exposure')}; or, to scale the mean alone, an offset."
        )
    if family.link not in ("log", "identity"):
        raise BootcoverError(f"exposure needs the log link in the {family.name} family, not {family.link!r}.")


def read_exposure(columns: Columns, name: str) -> Floats:
    exposure = columns.numbers(name)
    is_valid = (exposure == 0) | ((exposure > 1e-50) & (exposure < 1e50)) | np.isnan(exposure)
    columns.require(is_valid, exposure, f"The exposure {name!r}", "it must be zero or more, and finite")
    return exposure


def exposed(rows: Rows, exposure: Floats, family: Family, known_variance: bool) -> Rows:
    """A unit's mean times the exposure, and its noise as in a sum. A known variance is the whole row's."""
    precision = rows.precision * exposure ** (0 if known_variance else family.exposure_weight or 0)
    rows = replace(rows, exposure=exposure, size=exposure, precision=precision)
    if family.link == "log":
        return replace(rows, offset=rows.offset + np.log(exposure))
    x = (
        (diags_array(exposure) @ rows.x).asformat(rows.x.format)
        if issparse(rows.x)
        else rows.x * exposure[:, None]
    )
    terms = tuple(replace(own, z=own.z * exposure[:, None]) for own in rows.terms)
    return replace(rows, x=x, offset=rows.offset * exposure, terms=terms)
