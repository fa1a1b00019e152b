"""One data set of a study, made again: to look at, or to hand to another program."""

import os
from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from bootcover.arrays import Floats
from bootcover.blas import one_blas_thread
from bootcover.coverage.measures import SUMS
from bootcover.errors import BootcoverError, require_choice
from bootcover.model.fitted import Model
from bootcover.studies.estimands.estimand import TrueValue
from bootcover.studies.estimands.failures import MethodError, attempt
from bootcover.studies.running.experiment import Experiment, Question
from bootcover.studies.running.rebuilding import Source, study_and_seed
from bootcover.studies.running.scoring import score_intervals, stacked_truth
from bootcover.studies.spec.methods import TEST
from bootcover.studies.spec.sources import TableSource

INTERVAL_COLUMNS = ["method", "target", "level", "unit", "size", "lower", "upper", "coverage"]
TEST_COLUMNS = ["test", "method", "statistic", "p_value"]


class Replay:
    """`table` is the data set. For each target of units, `newdata` has the rows to predict. For each target,
    `truth` has the (draws, units) values that the study scored against."""

    def __init__(self, experiment: Experiment, index: int) -> None:
        self._experiment, self._index = experiment, index
        with one_blas_thread():
            self._data = experiment.data_set(index)
        self.formula, self.table = self._data.setting.fitter.design.formula, self._data.table

    @cached_property
    def newdata(self) -> dict[str, pd.DataFrame]:
        return {target.name: target.rows_to_predict.copy() for target in self._data.setting.targets}

    @cached_property
    def truth(self) -> dict[str, Floats]:
        values = {
            name: attempt(each.true_value, self._data) for name, each in self._experiment.estimands.items()
        }
        return {name: value.draws for name, value in values.items() if isinstance(value, TrueValue)}

    @property
    def inputs(self) -> list[Path]:
        """The files of the tables that the scenario reads."""
        spec = self._experiment.spec
        sources = [spec.truth.data, spec.design.table, *(target.newdata for target in spec.all_targets)]
        return [source.path for source in sources if isinstance(source, TableSource) and source.path]

    @cached_property
    def model(self) -> Model:
        with one_blas_thread():
            return self._data.fit()

    @cached_property
    def _everything(self) -> tuple[pd.DataFrame, pd.DataFrame, list[BootcoverError]]:
        estimands = self._experiment.estimands
        return self._run([(name, method) for name in estimands for method in estimands[name].methods])

    @property
    def intervals(self) -> pd.DataFrame:
        """Each method's intervals, with their probability of covering. A method that failed has no rows."""
        return self._everything[0]

    @property
    def p_values(self) -> pd.DataFrame:
        return self._everything[1]

    def run(self, method: str, target: str | None = None) -> pd.DataFrame:
        """One method's intervals, or its p-values, for one target or test or for all of its own.

        If it fails, its exception is raised with its own traceback, for a debugger.
        """
        estimands = self._experiment.estimands
        require_choice(
            "method", method, dict.fromkeys(name for each in estimands.values() for name in each.methods)
        )
        names = [name for name, estimand in estimands.items() if method in estimand.methods]
        if target is not None:
            require_choice("target", target, names)
        intervals, p_values, errors = self._run([(name, method) for name in names if target in (None, name)])
        if errors:
            raise (errors[0].__cause__ if isinstance(errors[0], MethodError) else None) or errors[0]
        return intervals if len(intervals) else p_values

    def _run(self, questions: list[Question]) -> tuple[pd.DataFrame, pd.DataFrame, list[BootcoverError]]:
        """The intervals, the p-values, and the errors of the methods that gave none."""
        self.model  # noqa: B018  (it raises why there is no fit)
        intervals, p_values, errors = [], [], []
        with one_blas_thread():
            (evaluation,) = self._experiment.evaluate(
                [self._index], dict.fromkeys(questions, self._experiment.spec.levels)
            )
            for name, level, method in self._in_table_order(questions):
                outcome, true = evaluation.outcomes[name, method], evaluation.true_values.get(name)
                if isinstance(outcome, BootcoverError):
                    errors.append(outcome)
                elif true is None:
                    p_values.append((name, method, outcome.statistic, outcome.p_value))
                else:
                    scores = score_intervals([outcome], stacked_truth([true]), true.size, level)
                    errors += filter(None, scores.errors)
                    columns = (
                        true.size,
                        scores.lower[0],
                        scores.upper[0],
                        scores.marks[0, :, SUMS.index("covered")],
                    )
                    rows = [
                        (method, name, level, unit, *row)
                        for unit, row in enumerate(zip(*columns, strict=True))
                    ]
                    intervals += [] if any(scores.errors) else rows
        return (
            pd.DataFrame(intervals, columns=INTERVAL_COLUMNS),
            pd.DataFrame(p_values, columns=TEST_COLUMNS),
            errors,
        )

    def _in_table_order(self, questions: list[Question]) -> Iterator[tuple[str, Any, str]]:
        for name, estimand in self._experiment.estimands.items():
            levels: list[Any] = [None] if estimand.quantity == TEST else self._experiment.spec.levels
            yield from ((name, level, method) for level in levels for own, method in questions if own == name)

    def __repr__(self) -> str:
        try:
            tables = [table.to_string(index=False) for table in (self.intervals, self.p_values) if len(table)]
            return "\n\n".join([str(self.model), *tables])
        except BootcoverError as error:
            return f"This data set could not be fitted: {error}"


def replay(
    source: Source,
    dataset: int,
    *,
    scenario: str | None = None,
    seed: int | None = None,
    code: str | os.PathLike[str] | None = None,
) -> Replay:
    """Data set number `dataset`, from 0, of a study or of a result or its folder."""
    if isinstance(dataset, bool) or not isinstance(dataset, Integral) or dataset < 0:
        raise BootcoverError(f"dataset must be a whole number from 0, not {dataset!r}.")
    study, seed = study_and_seed(source, seed, code)
    return Replay(Experiment(study.scenario(scenario), seed), int(dataset))
