"""Small tables to try things on."""

import pandas as pd

from bootcover.errors import require_choice
from bootcover.examples import simulated


def _grunfeld() -> pd.DataFrame:
    from statsmodels.datasets import grunfeld

    table = grunfeld.load_pandas().data.astype({"year": "int64"})
    return table[["firm", "year", "value", "capital", "invest"]]


_TABLES = {
    "tanks": simulated.tanks,
    "fleets": simulated.fleets,
    "fleets_next": simulated.fleets_next,
    "salamanders": simulated.salamanders,
    "claims": simulated.claims,
    "grunfeld": _grunfeld,
}


def example(name: str) -> pd.DataFrame:
    """An example table, the same on every call.

    Simulated, so no evidence about real tadpoles, fleets, salamanders or claims:

    - "tanks": tadpoles that `survived` out of `density`, in 48 tanks with or without `predators`.
    - "fleets": `claims` and `exposure` (vehicle-years) of 60 fleets in 2020-2025, with `telematics`.
    - "fleets_next": the same fleets and six new ones in 2026, without `claims`.
    - "salamanders": body `mass` (g) against `length` (mm) at 12 sites.
    - "claims": the `cost` of 1,200 claims, with 40 employers crossed with 15 adjusters.

    Real:

    - "grunfeld": investment by 11 US firms in 1935-1954. Public domain; from Grunfeld's thesis as
      recreated by Kleiber and Zeileis, "The Grunfeld Data at 50", and distributed with statsmodels.
    """
    require_choice("example", name, _TABLES)
    return _TABLES[name]()
