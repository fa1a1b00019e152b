"""A scenario's data sets, each with the true values that its intervals are scored against."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError
from bootcover.model.fitted import Model
from bootcover.resampling.streams import Stream
from bootcover.studies.spec.scenarios import Scenario
from bootcover.studies.truth.setting import Setting, model_setting


@dataclass(frozen=True, eq=False)
class DataSet:
    setting: Setting
    stream: Stream
    y: Floats
    truths: list[Floats]  # for each target, (draws, units)
    parameters: Mapping[str, float] = field(default_factory=dict)  # true values that a truth's function gave
    own_table: pd.DataFrame | None = None  # as that function drew it

    @property
    def table(self) -> pd.DataFrame:
        if self.own_table is not None:
            return self.own_table
        truth, fitted = self.setting.truth, self.setting.fitter.design
        return (truth.design if truth and self.refusal else fitted).with_response(self.y)

    @property
    def checksum(self) -> float:
        """By it a folder notices a changed truth. Unlike a digest, it can be compared up to rounding."""
        if self.own_table is None:
            return _weighted_sum(self.y)
        columns = [
            values.to_numpy(float, na_value=np.nan)
            if values.dtype.kind in "biuf"
            else pd.factorize(values)[0]
            for _, values in self.own_table.items()
        ]
        # On the log scale, so that a change in a column of small numbers is not lost beside large ones.
        return float(np.log1p([_weighted_sum(values[np.isfinite(values)]) for values in columns]).sum())

    @property
    def refusal(self) -> str | None:
        """The truth may have another family, and so give a response that the fitted one cannot have."""
        family, rows = self.setting.fitter.family, self.setting.fitter.design.rows
        valid = family.supports(self.y, rows.trials)
        return (
            None
            if valid.all()
            else f"In the fitted family, {family.name}, each response must be {family.rule}."
        )

    def fit(self) -> Model:
        if refusal := self.refusal:
            raise BootcoverError(refusal)
        return self.setting.fitter.fit(self.y)


def _weighted_sum(values: Floats) -> float:
    weights = 2 + np.cos(np.arange(len(values)))
    return float((weights * (np.abs(values) + values / 2)).sum())


class DataSets:
    """They depend on the seed, design and truth alone, so other fits and methods pair with them."""

    setting: Setting  # that of all data sets, or where they differ of one

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._spec = scenario.spec
        self._stream = Stream(seed).child(scenario.key_of("design", "truth"))
        self._layout_stream = Stream(seed).child("layout")

    def draw(self, index: int) -> DataSet:
        raise NotImplementedError


class ModelDataSets(DataSets):
    def __init__(self, scenario: Scenario, seed: int) -> None:
        super().__init__(scenario, seed)
        self.setting = model_setting(self._spec, self._layout_stream)

    def draw(self, index: int) -> DataSet:
        setting, stream = self.setting, self._stream.child(index)
        if self._spec.design.redraw:
            setting = model_setting(self._spec, self._layout_stream.child(index))
        assert setting.truth is not None
        effects, y = setting.truth.draw_data(stream.child("data").rng())
        truths = []
        for target in setting.targets:
            assert target.true is not None
            rng = stream.child("truth", target.name).rng()
            truths.append(setting.truth.draw_totals(rng, effects, target.true, self._spec.n_truth))
        return DataSet(setting, stream, y, truths)
