"""The factors of a study: the keys that its grid varies, and its named scenarios."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bootcover.errors import BootcoverError, did_you_mean

NAMED = "case"  # the key of the factor whose values are the named scenarios


@dataclass(frozen=True, eq=False)
class StudyFactor:
    key: str  # as in the study file: "design.clusters.site"
    title: str  # as in a figure: "clusters (site)"
    by_scenario: dict[str, Any]

    @property
    def is_numeric(self) -> bool:
        return all(type(value) in (int, float) for value in self.by_scenario.values())

    @property
    def counts_clusters(self) -> bool:
        return self.is_numeric and "cluster" in self.key

    def of(self, rows: pd.DataFrame) -> pd.Series:
        """Its value in each row of a table that has a column `scenario`."""
        return rows["scenario"].map(pd.Series(self.by_scenario, dtype=object))

    def values_in(self, rows: pd.DataFrame) -> list[Any]:
        """Numbers in increasing order, and anything else in the study's."""
        present = set(self.of(rows))
        values = [value for value in dict.fromkeys(self.by_scenario.values()) if value in present]
        return sorted(values) if self.is_numeric else values


def study_factors(table: pd.DataFrame) -> list[StudyFactor]:
    """From a table with a row for each scenario and a column for each factor."""
    titles = [_title(key) for key in table]
    return [
        StudyFactor(key, title if titles.count(title) == 1 else key, table[key].to_dict())
        for key, title in zip(table, titles, strict=True)
    ]


def _title(key: str) -> str:
    name, *details = key.split(".")[1:] or [key]
    return f"{name} ({', '.join(details)})" if details else name


def find_factor(factors: Sequence[StudyFactor], name: object) -> StudyFactor:
    """By its key or its title, or by a part of its key that no other has, such as "clusters" or "site"."""
    exact = [factor for factor in factors if name in (factor.key, factor.title)]
    found = exact or [factor for factor in factors if f".{name}." in f".{factor.key}."]
    if len(found) > 1:
        raise BootcoverError(f"{name!r} could be {' or '.join(factor.key for factor in found)}. Give one.")
    if not found:
        hint = did_you_mean(name, [factor.key for factor in factors]) or " Give it a grid."
        raise BootcoverError(f"The study has no factor {name!r}.{hint}")
    return found[0]
