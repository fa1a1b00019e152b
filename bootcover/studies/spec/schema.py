"""The top-level keys of a study."""

# ruff: noqa: RUF012  (pydantic copies mutable defaults)
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    model_validator,
)

from bootcover.intervals.methods import method_name
from bootcover.studies.spec.design import DesignSpec
from bootcover.studies.spec.fields import (
    LISTED,
    Level,
    Method,
    Name,
    Section,
    require_distinct,
    short_for,
)
from bootcover.studies.spec.models import ModelSpec, TruthSpec
from bootcover.studies.spec.targets import NEXT_PERIOD, TargetSpec

MAX_DATASETS = 10**8


class ScenarioSpec(Section):
    """One cell of a study."""

    n_datasets: Annotated[int, Field(ge=1, le=MAX_DATASETS)] = 1000
    n_boot: Annotated[int, Field(ge=1, le=10**7)] = 999
    n_truth: Annotated[int, Field(ge=1, le=10**5)] = 100
    methods: Annotated[list[Method], Field(min_length=1, max_length=100), LISTED] = ["pivot"]
    levels: Annotated[list[Level], Field(min_length=1, max_length=100), LISTED] = [0.95]
    targets: Annotated[
        list[Annotated[TargetSpec, short_for("target")]], Field(min_length=1, max_length=100), LISTED
    ] = Field(["existing", "new"], validate_default=True)
    breakdown: Annotated[list[Name], LISTED] = []
    design: DesignSpec = Field({}, validate_default=True)
    truth: TruthSpec
    fit: ModelSpec = Field({}, validate_default=True)

    @property
    def time(self) -> str | None:
        """The column of periods."""
        return self.truth.time or ("period" if self.design.periods else None)

    @property
    def unit_targets(self) -> list[TargetSpec]:
        return self.targets

    @property
    def n_methods(self) -> int:
        return len(self.methods)

    def uses(self, built_in: str) -> bool:
        return built_in in self.methods

    @property
    def method_names(self) -> list[str]:
        return [method_name(method) for method in self.methods]

    @model_validator(mode="after")
    def _check(self) -> Self:
        require_distinct("methods", self.method_names)
        require_distinct("targets", [target.label for target in self.targets])
        require_distinct("levels", self.levels)
        if self.truth.data is not None:
            self.design.refuse_other_keys(["reading"], "truth.data, whose rows are the design")
        elif self.design.table is None and not self.design.clusters:
            raise ValueError("give design.clusters, such as {tank = 20}, or design.table, or truth.data.")
        if not self.design.periods and any(target.newdata == NEXT_PERIOD for target in self.targets):
            raise ValueError(f"newdata = {NEXT_PERIOD!r} needs design.periods.")
        return self


class Header(Section):
    """The keys that belong to the study as a whole."""

    name: Name = "study"
    seed: Annotated[int, Field(ge=0)] | None = None
    grid: dict[str, Any] = {}
    scenarios: list[dict[str, Any]] = []
