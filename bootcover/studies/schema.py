"""The keys of a study file, and the values that each may take."""

# ruff: noqa: RUF012  (pydantic copies mutable defaults)
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    WrapValidator,
    model_validator,
)

from bootcover.intervals.methods import method_name
from bootcover.intervals.targets import QUANTITIES, TARGETS
from bootcover.studies.fields import (
    LISTED,
    Cell,
    Level,
    Method,
    Name,
    Number,
    Numbers,
    Positive,
    Section,
    Spread,
    Table,
    choose,
    one_of,
    open_table,
    require_distinct,
    short_for,
)

NEXT_PERIOD = "next_period"
MAX_DATASETS = 10**8
# Each distribution with the keys that it takes.
VALUE_LAWS = {
    "rotation": ("values",),
    "choice": ("values",),
    "even": ("low", "high"),
    "uniform": ("low", "high"),
    "integers": ("low", "high"),
    "normal": ("mean", "sd"),
    "lognormal": ("mean", "sd"),
    "poisson": ("mean",),
    "bernoulli": ("mean",),
}
EFFECT_LAWS = {"normal": (), "t": ("df",), "skewed": ("skewness",), "mixture": ("share", "separation")}


class Values(Section):
    """How a column's values, or counts of rows or clusters, come about."""

    distribution: Annotated[str, one_of(VALUE_LAWS)] = "rotation"
    per: Name = "row"
    values: Annotated[list[Cell], LISTED] = []
    mean: Number = 0
    sd: Positive = 1
    low: Number = -1
    high: Number = 1

    @model_validator(mode="after")
    def _check(self) -> Self:
        law, keys = self.distribution, VALUE_LAWS[self.distribution]
        if "values" in keys and not self.values:
            raise ValueError("give some 'values', or a 'distribution' that needs none.")
        self.refuse_other_keys(("distribution", "per", *keys), f"the distribution {law!r}")
        if len({isinstance(value, str) for value in self.values}) > 1:
            raise ValueError("'values' mixes text and numbers.")
        if law in ("integers", "poisson", "bernoulli") and not self.model_fields_set.issuperset(keys):
            raise ValueError(f"the distribution {law!r} needs {' and '.join(map(repr, keys))}.")
        if self.low > self.high or (law == "integers" and (self.low % 1 or self.high % 1)):
            raise ValueError("'low' may not be above 'high', and for integers both must be whole.")
        if law in ("poisson", "bernoulli") and (self.mean < 0 or (law == "bernoulli" and self.mean > 1)):
            raise ValueError(f"the distribution {law!r} cannot have the mean {self.mean:g}.")
        return self


def _counts(counts: Values) -> Values:
    if counts.per != "row" or any(type(value) is not int or value < 1 for value in counts.values):
        raise ValueError("counts are whole numbers of at least 1, or a distribution without 'per'.")
    return counts


Counts = Annotated[Values, short_for("values"), AfterValidator(_counts)]


class Reading(Section):
    decimal: Name | None = None
    encoding: Name | None = None
    dayfirst: bool | None = None
    sheet: Name | None = None


class DesignSpec(Section):
    clusters: Annotated[dict[Name, Counts], Field(max_length=20)] = {}
    layout: Annotated[str, one_of(("nested", "crossed"))] = "nested"
    rows: Counts | None = None
    periods: Annotated[int, Field(ge=1, le=100_000)] | None = None
    columns: Annotated[dict[Name, Annotated[Values, short_for("values")]], Field(max_length=1000)] = {}
    redraw: bool = False
    table: Table | None = None
    reading: Reading | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.table is not None:
            self.refuse_other_keys(("table", "reading"), "'table'")
        built_in = ["row", "position", *(["period"] if self.periods else [])]
        require_distinct("the design", [*built_in, *self.clusters, *self.columns])
        for column in self.columns.values():
            choose(column.per, [*built_in, *self.clusters])
        for place, (name, counts) in enumerate(self.clusters.items()):
            if (place == 0 or self.layout == "crossed") and len(counts.values) != 1:
                raise ValueError(f"clusters.{name} must be one number; only a nested factor's may vary.")
        return self


class Effects(Section):
    """The law of the random effects, always scaled to mean 0 and variance 1."""

    distribution: Annotated[str, one_of(EFFECT_LAWS)] = "normal"
    df: Annotated[float, Field(gt=2, le=1e6)] = 5
    skewness: Annotated[float, Field(ge=-20, le=20)] = 2
    share: Annotated[float, Field(gt=0, lt=1)] = 0.5
    separation: Number = 4

    @model_validator(mode="after")
    def _check(self) -> Self:
        law = self.distribution
        self.refuse_other_keys(("distribution", *EFFECT_LAWS[law]), f"the distribution {law!r}")
        if abs(self.skewness) < 0.01:
            raise ValueError("for no skewness, use the distribution 'normal'.")
        return self


class Path(Section):
    """A level that moves over the periods: a random walk with `step`, or AR(1) with `sd` and `corr`."""

    step: Spread | None = None
    sd: Spread | None = None
    corr: Annotated[float, Field(ge=-1, le=1)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.sd is None) != (self.corr is None) or (self.sd is None) == (self.step is None):
            raise ValueError("give 'step' for a random walk, or else both 'sd' and 'corr' for AR(1).")
        return self


class Drift(Path):
    per: Name | None = None


_DESIGN_OPTIONS = ("weights", "dispersion", "known_variance", "zero_inflation", "hurdle")


class ModelSpec(Section):
    """The arguments of `fit`."""

    formula: str | None = None
    family: Name | None = None
    link: Name | None = None
    reml: bool | None = None
    quadrature: int | None = None
    weights: str | None = None
    dispersion: str | None = None
    known_variance: str | None = None
    zero_inflation: str | None = None
    hurdle: str | None = None

    @property
    def options(self) -> dict[str, str | None]:
        """Those of `build_design`. A truth's zero_inflation may be a number, which its model lacks."""
        given = {key: getattr(self, key) for key in _DESIGN_OPTIONS}
        return {key: value if value and isinstance(value, str) else None for key, value in given.items()}


# A value, and then its ratio for each further column of the parameter's formula. A lone one is dumped bare.
Ratios = Annotated[
    list[Positive], LISTED, PlainSerializer(lambda values: values[0] if len(values) == 1 else values)
]


class TruthSpec(ModelSpec):
    formula: str
    family: Name = "gaussian"
    data: Table | None = None
    coef: Numbers = {}
    sd: Numbers = {}
    corr: Numbers = {}
    sigma: Annotated[list[Positive], LISTED] = []
    shape: Ratios = []
    phi: Ratios = []
    power: Ratios = []
    df: Ratios = []
    p_zero: Ratios = []
    effects: Annotated[Effects, short_for("distribution")] | None = None
    overdispersion: Spread = 0
    time: Name | None = None
    shocks: Spread = 0
    common_drift: Annotated[Path, short_for("step")] | None = None
    drift: Annotated[Drift, short_for("step")] | None = None
    zero_inflation: Annotated[
        float,
        Field(ge=0, lt=1),
        WrapValidator(
            lambda value, as_number: value if isinstance(value, str) and "~" in value else as_number(value)
        ),
        PlainSerializer(lambda value: value),
    ] = 0  # type: ignore[assignment]

    @property
    def stray_zeros(self) -> float:
        """The share of zeros that the truth's own model does not have."""
        return 0 if isinstance(self.zero_inflation, str) else self.zero_inflation


def _target(value: Any) -> Any:
    for kind in value.values() if isinstance(value, dict) and value else [value]:
        choose(kind, TARGETS)
    return value


def _columns(value: Any) -> Any:
    if not all(isinstance(name, str) for name in (value if isinstance(value, list) else [value])):
        raise ValueError('must be a column, a list of columns, "row" or [].')
    return value


class TargetSpec(Section):
    name: Name | None = None
    target: Annotated[Any, PlainValidator(_target)] = "auto"
    by: Annotated[Any, PlainValidator(_columns)] = None
    quantity: Annotated[str, one_of(QUANTITIES)] = "total"
    newdata: Annotated[
        Any,
        PlainValidator(lambda value, info: value if value == NEXT_PERIOD else open_table(value, info)),
        PlainSerializer(lambda table: getattr(table, "digest", table)),
    ] = None

    @property
    def label(self) -> str:
        """Its name in the results."""
        if isinstance(self.target, dict):
            words = [", ".join(f"{kind} {factor}" for factor, kind in self.target.items())]
        else:
            words = [self.target]
        if self.by is not None:
            columns = self.by if isinstance(self.by, str) else ", ".join(self.by)
            words.append(f"by {columns}" if columns else "overall")
        words += ["mean"] * (self.quantity == "mean") + ["next period"] * (self.newdata == NEXT_PERIOD)
        return self.name or " ".join(words)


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
