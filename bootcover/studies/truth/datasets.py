"""A scenario's data sets, each with the true values that its intervals are scored against."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError
from bootcover.model.fitted import Model
from bootcover.resampling.streams import Stream
from bootcover.studies.spec.scenarios import Scenario
from bootcover.studies.truth.setting import Setting


@dataclass(frozen=True, eq=False)
class DataSet:
    setting: Setting
    stream: Stream
    y: Floats
    truths: list[Floats]  # for each target, (draws, units)
    parameters: Mapping[str, float] = field(default_factory=dict)  # true values that a truth's function gave

    @property
    def checksum(self) -> float:
        """By it a folder notices a changed truth. Unlike a digest, it can be compared up to rounding."""
        weights = 2 + np.cos(np.arange(len(self.y)))
        return float((weights * (np.abs(self.y) + self.y / 2)).sum())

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


class DataSets:
    """They depend on the seed, design and truth alone, so other fits and methods pair with them."""

    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._spec = scenario.spec
        self._stream = Stream(seed).child(scenario.key_of("design", "truth"))
        self._layout_stream = Stream(seed).child("layout")
        self.setting = Setting(self._spec, self._layout_stream)

    def draw(self, index: int) -> DataSet:
        setting, stream = self.setting, self._stream.child(index)
        if self._spec.design.redraw:
            setting = Setting(self._spec, self._layout_stream.child(index))
        effects, y = setting.truth.draw_data(stream.child("data").rng())
        truths = [
            setting.truth.draw_totals(
                stream.child("truth", target.name).rng(), effects, target.true, self._spec.n_truth
            )
            for target in setting.targets
        ]
        return DataSet(setting, stream, y, truths)
