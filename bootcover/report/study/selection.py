"""The rows of a study's results that a figure or a table shows, under the names that the author chose."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bootcover.errors import BootcoverError, did_you_mean, require_choice
from bootcover.report.facets import describe
from bootcover.report.study.measures import MEASURES, Measure
from bootcover.report.study.pairs import differences_from
from bootcover.report.text import one_line
from bootcover.studies import StudyResult
from bootcover.studies.results.factors import NAMED, StudyFactor, find_factor, study_factors
from bootcover.words import listed

CASE_KEYS = ("target", "test", "level", "alpha")  # what a measure is of, besides a scenario and a method
_CHOICES = ("scenario", "method", "target", "level", "test", "where", "labels")
_NAME_COLUMNS = ("method", "other", "target", "test")

Key = str | StudyFactor  # a key column's name, or a factor


@dataclass(frozen=True, eq=False)
class Selection:
    rows: pd.DataFrame
    all_factors: list[StudyFactor]
    methods: list[str]  # all of the study's, so that each keeps its look from one figure to the next
    labels: Mapping[str, str]

    @property
    def factors(self) -> list[StudyFactor]:
        """Those that vary among the rows."""
        return [factor for factor in self.all_factors if factor.of(self.rows).nunique() > 1]

    @property
    def cases(self) -> list[str]:
        """The key columns that vary among the rows, besides the scenario and the method."""
        return [key for key in CASE_KEYS if key in self.rows and self.rows[key].nunique() > 1]

    @property
    def keys(self) -> list[Key]:
        """All that tells its rows apart, besides the method."""
        return [*self.cases, *self.factors]

    @property
    def n_scenarios(self) -> int:
        return int(self.rows["scenario"].nunique())

    def of(self, rows: pd.DataFrame) -> "Selection":
        return replace(self, rows=rows)

    def split(self, keys: Sequence[Key]) -> Iterator["Selection"]:
        """A selection for each combination of these key columns and factors, in order."""
        if self.rows.empty:
            return
        codes = [self.codes(key) for key in keys] or [np.zeros(len(self.rows))]
        for _, part in self.rows.groupby(pd.MultiIndex.from_arrays(codes)):
            yield self.of(part)

    def codes(self, key: Key) -> np.ndarray:
        """The place of each row's value among the values of a key column or a factor."""
        if isinstance(key, str):
            return pd.factorize(self.rows[key])[0]
        return pd.Index(key.values_in(self.rows), dtype=object).get_indexer(key.of(self.rows))

    def sorted_by(self, keys: Sequence[Key]) -> pd.DataFrame:
        order = np.lexsort([self.codes(key) for key in reversed(keys)]) if keys else slice(None)
        return self.rows.iloc[order].reset_index(drop=True)

    def value_of(self, key: Key) -> str:
        """The first row's value of a key column or a factor, in words: "target new", "sd = 0.5"."""
        if isinstance(key, str):
            return one_line(describe(key, self.rows[key].iloc[0]))
        value = value_text(key.by_scenario[self.rows["scenario"].iloc[0]])
        return value if key.key == NAMED else f"{key.title} = {value}"

    @property
    def subject(self) -> str:
        """What all the rows have in common: "target new, nominal 95%, sd = 0.5"."""
        keys = [key for key in CASE_KEYS if key in self.rows and key not in self.cases]
        varying = self.factors
        held = [factor for factor in self.all_factors if factor not in varying]
        return ", ".join([*map(self.value_of, keys), *map(self.value_of, held)])

    def titled(self, title: str) -> str:
        return f"{title}: {subject}" if (subject := self.subject) else title

    def named(self, measure: Measure) -> Measure:
        label = self.labels.get(measure.column)
        return measure if label is None else replace(measure, label=label, heading=label)


def value_text(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else one_line(value)


def select(result: StudyResult, rows: pd.DataFrame, **choices: Any) -> Selection:
    """`choices` has one value or a list for a key column, or in `where` for a factor. `labels` renames."""
    for key in choices:
        require_choice("option", key, _CHOICES)
    factors = study_factors(result.factors)
    rows = rows.reset_index(drop=True)
    shown_together = result.tests if "test" in rows else result.table
    methods = list(dict.fromkeys([*shown_together["method"], *rows["method"]]))
    where, labels = (_mapping(key, choices.pop(key, None)) for key in ("where", "labels"))
    kept = pd.Series(True, index=rows.index)
    for key, wanted in choices.items():
        if wanted is not None:
            if key not in rows:
                raise BootcoverError(f"These results have no {key} to choose.")
            kept &= _is_wanted(rows[key], wanted, key, _known(result, key))
    for name, wanted in where.items():
        factor = find_factor(factors, name)
        kept &= _is_wanted(factor.of(rows), wanted, factor.key, list(factor.by_scenario.values()))
    selection = Selection(rows[kept], factors, methods, {})
    if choices.get("method") is not None:  # in the order asked for
        asked = {value_text(method): place for place, method in enumerate(_as_list(choices["method"]))}
        selection = selection.of(
            rows[kept].sort_values("method", key=lambda names: names.map(asked), kind="stable")
        )
    return _relabelled(selection, labels, result) if labels else selection


def _mapping(key: str, given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise BootcoverError(f"{key} must be a dict, not {given!r}.")
    return dict(given or {})


def _as_list(wanted: Any) -> list[Any]:
    return list(wanted) if pd.api.types.is_list_like(wanted) else [wanted]


def _known(result: StudyResult, key: str) -> list[Any]:
    tables = (result.table, result.estimates, result.tests)
    return [value for table in tables if key in table for value in table[key].unique()]


def _is_wanted(values: pd.Series, wanted: Any, what: str, known: list[Any]) -> pd.Series:
    """Values are matched as text, as the command line gives them."""
    spellings = dict.fromkeys(map(value_text, known))
    names = [value_text(value) for value in _as_list(wanted)]
    names = [name if name in spellings else _as_number(name) for name in names]
    for name in names:
        require_choice(what, name, spellings)
    return values.map(value_text).isin(names)


def _as_number(text: str) -> str:
    """So that "1.0" finds the value 1."""
    try:
        return value_text(float(text))
    except ValueError:
        return text


def _relabelled(selection: Selection, given: Mapping[str, Any], result: StudyResult) -> Selection:
    """A name such as "normal" may be a method's and also a factor's value. It is then the method's."""
    labels = {name: one_line(label) for name, label in given.items()}
    names = {name for key in ("method", "target", "test") for name in _known(result, key)}
    of_factors = {name: label for name, label in labels.items() if name not in names and name not in MEASURES}
    factors = _relabelled_factors(selection.all_factors, of_factors, [*names, *MEASURES])

    rows = selection.rows
    renamed = {
        key: rows[key].map(lambda name: labels.get(name, name)) for key in _NAME_COLUMNS if key in rows
    }
    before = [*(rows[key] for key in renamed), *(factor.of(rows) for factor in selection.all_factors)]
    after = [*renamed.values(), *(factor.of(rows) for factor in factors)]
    if any(old.nunique() != new.nunique() for old, new in zip(before, after, strict=True)):
        raise BootcoverError("labels gives two things the same name, so they could not be told apart.")
    methods = [labels.get(method, method) for method in selection.methods]
    return Selection(rows.assign(**renamed), factors, methods, labels)


def _relabelled_factors(
    factors: list[StudyFactor], labels: Mapping[str, str], other_names: list[str]
) -> list[StudyFactor]:
    values = {value for factor in factors for value in factor.by_scenario.values()}
    titles = {}
    for name in labels.keys() - values:
        try:
            titles[find_factor(factors, name).key] = labels[name]
        except BootcoverError:
            hint = did_you_mean(name, [*other_names, *(factor.key for factor in factors)])
            raise BootcoverError(f"labels: {name!r} is unknown, or could be several factors.{hint}") from None
    return [
        StudyFactor(
            factor.key,
            titles.get(factor.key, factor.title),
            {scenario: labels.get(value, value) for scenario, value in factor.by_scenario.items()},
        )
        for factor in factors
    ]


def rows_with(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.dropna(subset=column) if column in table else table[:0]


def measured(result: StudyResult, measure: Measure, versus: str | None = None, **choices: Any) -> Selection:
    """The rows that have the measure; with `versus`, its paired differences from that method."""
    rows = getattr(result, measure.source)
    if versus is None:
        return select(result, rows_with(rows, measure.column), **choices)
    pairs = result.test_differences if measure.source == "tests" else result.differences
    if measure.column not in pairs:
        paired = [column for column in MEASURES if column in result.differences or column == "rejected"]
        raise BootcoverError(f"Paired differences are kept for {listed(paired)}, not {measure.column}.")
    require_choice("method", versus, rows["method"].unique())
    return select(result, rows_with(differences_from(pairs, versus), measure.column), **choices)
