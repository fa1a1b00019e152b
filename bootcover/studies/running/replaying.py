"""One data set of a study, made again: to look at, or to hand to another program."""

import os
from functools import cached_property
from numbers import Integral
from pathlib import Path

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.blas import one_blas_thread
from bootcover.coverage.measures import SUMS
from bootcover.design import Design
from bootcover.errors import BootcoverError
from bootcover.intervals.targets import Targets
from bootcover.model.fitted import Model
from bootcover.studies.results.folder import Folder
from bootcover.studies.results.result import StudyResult, load_result
from bootcover.studies.running.experiment import Experiment, Scored
from bootcover.studies.running.manifest import require_same_study
from bootcover.studies.spec.sources import TableSource
from bootcover.studies.spec.study import Study, as_study

INTERVAL_COLUMNS = ["method", "target", "level", "unit", "size", "lower", "upper", "coverage"]


class Replay:
    """`table` is the data set. For each target, `newdata` has the rows to predict, and `truth` the
    (draws, units) totals that the study scored against."""

    def __init__(self, experiment: Experiment, index: int) -> None:
        self._experiment = experiment
        with one_blas_thread():
            self._data = experiment.data_set(index)
        design, aims = self._data.setting.fitter.design, self._data.setting.targets
        self.formula = design.formula
        writer = self._data.setting.truth.design if self._data.refusal else design
        self.table = writer.with_response(self._data.y)
        self.newdata = {aim.name: _rows_to_predict(design, aim.fitted) for aim in aims}
        self.truth: dict[str, Floats] = {
            aim.name: truth for aim, truth in zip(aims, self._data.truths, strict=True)
        }

    @property
    def inputs(self) -> list[Path]:
        """The files of the tables that the scenario reads."""
        spec = self._experiment.spec
        sources = [spec.truth.data, spec.design.table, *(target.newdata for target in spec.targets)]
        return [source.path for source in sources if isinstance(source, TableSource) and source.path]

    @cached_property
    def model(self) -> Model:
        with one_blas_thread():
            return self._data.fit()

    @cached_property
    def intervals(self) -> pd.DataFrame:
        """Each method's intervals, with their probability of covering. A method that failed has no rows."""
        with one_blas_thread():
            outcomes = list(self._experiment.score(self._data, self.model))
        rows = [
            (*cell, unit, *values)
            for cell, done in zip(self._experiment.cells, outcomes, strict=True)
            if isinstance(done, Scored)
            for unit, values in enumerate(
                zip(done.aim.size, done.lower, done.upper, done.marks[:, SUMS.index("covered")], strict=True)
            )
        ]
        return pd.DataFrame(rows, columns=INTERVAL_COLUMNS)

    def __repr__(self) -> str:
        try:
            return f"{self.model}\n\n{self.intervals.to_string(index=False)}"
        except BootcoverError as error:
            return f"This data set could not be fitted: {error}"


def replay(
    source: Study | StudyResult | str | os.PathLike[str],
    dataset: int,
    *,
    scenario: str | None = None,
    seed: int | None = None,
) -> Replay:
    """Data set number `dataset`, from 0, of a study or of a result or its folder."""
    if isinstance(dataset, bool) or not isinstance(dataset, Integral) or dataset < 0:
        raise BootcoverError(f"dataset must be a whole number from 0, not {dataset!r}.")
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        source = load_result(source)
    study = _study_of(source) if isinstance(source, StudyResult) else as_study(source)
    if (seed := study.seed if seed is None else seed) is None:
        raise BootcoverError("The study has no seed of its own. Give the `seed` of its result.")
    return Replay(Experiment(study.scenario(scenario), seed), int(dataset))


def _study_of(result: StudyResult) -> Study:
    try:
        study = Study(result.manifest["study_folder"], **(result.manifest["study"] | {"seed": result.seed}))
        require_same_study(Folder(result.folder), result.manifest, study, result.seed)
    except BootcoverError as error:
        raise BootcoverError(
            f"The folder alone cannot replay this study, whose tables or functions it does not hold. "
            f"Pass the Study itself, with seed={result.seed}. ({error})"
        ) from None
    return study


def _rows_to_predict(design: Design, targets: Targets) -> pd.DataFrame:
    """The rows with their `unit` (`unit_` if that name is taken), and with new ids for new clusters."""
    table = targets.rows.table
    new = [
        rows.cluster >= len(term.levels) for term, rows in zip(design.terms, targets.rows.terms, strict=True)
    ]
    ids = {}
    for name in {name for term in design.terms for name in term.columns if name in table}:
        # An id stays if it also names an existing cluster, as an old site with new plots does.
        renewed = np.all(
            [is_new for term, is_new in zip(design.terms, new, strict=True) if name in term.columns], axis=0
        )
        if renewed.any():
            ids[name] = table[name].astype(str).mask(renewed, "new " + table[name].astype(str))
    return table.assign(**ids, **{"unit_" if "unit" in table else "unit": targets.unit})
