"""Reading the table of another program's answers, and finding what each row is an answer to."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bootcover.coverage.matching import numbers
from bootcover.errors import BootcoverError, did_you_mean
from bootcover.studies.exchange.ids import PATTERN, estimand_mark, split_marks
from bootcover.studies.results.cells import Manifest
from bootcover.studies.spec.estimands import EstimandSpec
from bootcover.studies.spec.methods import PARAMETER, TEST
from bootcover.tables.labels import factorize
from bootcover.tables.reading import read_table
from bootcover.tables.writing import restore_label

# A row of answers has these KEYS, where `estimand` is its key in the manifest, and a test's level is zero.
KEYS = ["tag", "dataset", "estimand", "level", "unit"]
VALUES = ["lower", "upper", "estimate", "se", "p_value", "statistic"]

_LABELS = ["dataset", "target", "test", "method", "failure"]
_RENAMED = ["dataset", "target", "unit"]  # an export adds an underscore where the user's rows have the name


class Tagged(NamedTuple):
    """A scenario, as exported."""

    tag: str
    entry: Manifest
    n_units: dict[str, int | None]  # by estimand; None where it differs between data sets
    specs: dict[str, EstimandSpec]


def read_answers(source: Any, reading: Mapping[str, Any]) -> pd.DataFrame:
    """With every column that it may have. Missing labels are "", and missing numbers NaN."""
    spare, numeric = [f"{name}_" for name in _RENAMED], [*VALUES, "level", "unit", "unit_"]
    options = {"text": [*_LABELS, "dataset_", "target_"], "optional": numeric, **reading}
    table = read_table(source, **options)
    if isinstance(source, str | os.PathLike):  # once a column is known to hold numbers, 1.250 is not guessed
        table = read_table(source, columns=[name for name in numeric if name in table], **options)
    table = table.assign(**{name[:-1]: table[name] for name in spare if name in table})
    for name in ("dataset", *(() if "p_value" in table else ("lower", "upper"))):
        if name not in table:
            raise BootcoverError(f"There is no column {name!r}.{did_you_mean(name, table.columns)}")
    columns: dict[str, Any] = {name: _labels(table[name]) if name in table else "" for name in _LABELS}
    for name in (*VALUES, "level", "unit"):
        is_limit = name in ("lower", "upper")
        columns[name] = numbers(table, name, infinite=is_limit, missing=True) if name in table else np.nan
    answers = pd.DataFrame(columns, pd.RangeIndex(len(table)))
    answers["target"] = answers["target"].mask(answers["target"] == "", answers["test"])
    _refuse(answers, answers["lower"] > answers["upper"], "lower is above upper. Are the columns swapped?")
    _refuse(answers, (answers["p_value"] < 0) | (answers["p_value"] > 1), "p_value is not between 0 and 1.")
    _refuse(answers, answers["se"] < 0, "se is negative.")
    return answers


def _labels(column: pd.Series) -> np.ndarray:
    factor = factorize(column)
    return np.array([*map(restore_label, factor.labels), ""], object)[factor.codes]


def _refuse(rows: pd.DataFrame, is_wrong: pd.Series | bool, fault: str) -> None:
    if len(wrong := rows.index[np.broadcast_to(is_wrong, len(rows))]):
        others = f" and {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
        raise BootcoverError(f"Row {wrong[0] + 1}{others}: {fault}")


def identify(answers: pd.DataFrame, scenarios: list[Tagged]) -> pd.DataFrame:
    """The answers with their KEYS. A row that fits nothing in the study is refused."""
    parts = answers["dataset"].astype(str).str.lower().str.extract(PATTERN)
    tag = parts["tag"]
    example = answers["dataset"][tag.isna().argmax()]
    _refuse(answers, tag.isna(), f"{example!r:.40} is not a data set's id. Keep the exported `dataset`.")
    is_foreign = ~tag.isin([scenario.tag for scenario in scenarios])
    _refuse(
        answers,
        is_foreign,
        f"{answers['dataset'][is_foreign.argmax()]} is not a data set of this study. "
        "It was exported with another seed, design, truth or fit.",
    )
    answers = answers.assign(tag=tag, marks=parts["marks"], dataset=parts["number"].astype(np.int64))
    identified = [
        _identified(rows, [scenario for scenario in scenarios if scenario.tag == tag], marks, target)
        for (tag, marks, target), rows in answers.groupby(["tag", "marks", "target"], sort=False)
    ]
    return pd.concat(identified).sort_index()


def _identified(rows: pd.DataFrame, scenarios: list[Tagged], marks: str, target: str) -> pd.DataFrame:
    """Scenarios that differ only in what they ask share their data sets, and so their tag."""
    asked = [(scenario, each) for scenario in scenarios for each in scenario.entry["estimands"]]
    names = list(dict.fromkeys(each["name"] for _, each in asked))
    is_named = bool(target)
    if not is_named:  # it may be left out where the answers' kind leaves one choice
        are_tests = bool(rows["p_value"].notna().any())
        suited = {each["name"] for _, each in asked if (each["quantity"] == TEST) == are_tests}
        _refuse(rows, len(suited) != 1, f"give its `target`, one of: {', '.join(names)}.")
        target = suited.pop()
    _refuse(
        rows,
        target not in names,
        f"the study has no target {target!r:.60}.{did_you_mean(target, names)}",
    )
    asked = [(scenario, each) for scenario, each in asked if each["name"] == target]
    asked = [pair for pair in asked if _was_asked(pair[0].specs[target], marks, is_named)]
    _refuse(
        rows,
        not asked,
        f"{target!r} has been changed or added since these data sets were exported. Undo that and run the "
        "study, or export them again.",
    )
    keys = {each["key"] for _, each in asked}
    _refuse(
        rows,
        len(keys) > 1,
        f"scenarios with these data sets differ on {target!r}. Rename one.",
    )
    n_datasets = max(scenario.entry["n_datasets"] for scenario, _ in asked)
    _refuse(
        rows, rows["dataset"] >= n_datasets, f"the study has only {n_datasets:,} data sets. Run it with more."
    )
    if asked[0][1]["quantity"] == TEST:
        _refuse(rows, rows["lower"].notna(), f"{target!r} is a test, which needs a `p_value`.")
        return rows.assign(estimand=keys.pop(), level=0.0, unit=0)
    _refuse(rows, rows["p_value"].notna() & rows["lower"].isna(), f"{target!r} needs `lower` and `upper`.")
    levels = sorted({level for scenario, _ in asked for level in scenario.entry["levels"]})
    return rows.assign(
        estimand=keys.pop(), level=_levels(rows, levels), unit=_units(rows, asked[0][0].n_units[target])
    )


def _was_asked(estimand: EstimandSpec, marks: str, is_named: bool) -> bool:
    """An answer that names a parameter says itself what it is for, and needs no mark."""
    is_plain = estimand.kind == PARAMETER and estimand.name is None
    return (is_named and is_plain) or estimand_mark(estimand) in split_marks(marks)


def _levels(rows: pd.DataFrame, levels: list[float]) -> np.ndarray:
    listed = ", ".join(f"{level:g}" for level in levels)
    _refuse(rows, rows["level"].isna() & (len(levels) > 1), f"give its `level`, one of: {listed}.")
    given = rows["level"].fillna(levels[0])
    given = given.mask(given > 1, given / 100)
    nearest = np.take(levels, np.abs(given.to_numpy()[:, None] - levels).argmin(axis=1))
    is_unknown = (given - nearest).abs() > 1e-6
    fault = f"the study has no level {given.iloc[is_unknown.argmax()]:g}, only {listed}. Run it with that."
    _refuse(rows, is_unknown, fault)
    return nearest


def _units(rows: pd.DataFrame, n_units: int | None) -> pd.Series:
    """A row without limits needs no unit: it says that the method failed on its data set."""
    has_limits = rows["lower"].notna() | rows["upper"].notna()
    _refuse(
        rows,
        has_limits & rows["unit"].isna() & (n_units != 1),
        "give its `unit`, as exported with the rows to predict.",
    )
    unit, highest = rows["unit"].fillna(0), (n_units or 2**31) - 1
    is_unknown = (unit % 1 != 0) | ~unit.between(0, highest)
    last = f" to {highest:,}" if n_units else ""
    _refuse(
        rows,
        is_unknown,
        f"there is no unit {unit.iloc[is_unknown.argmax()]:g}. They are numbered from 0{last}.",
    )
    return unit.astype(np.int64)
