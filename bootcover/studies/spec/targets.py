"""The keys of a study's `targets`."""

from typing import Annotated, Any

from pydantic import (
    PlainSerializer,
    PlainValidator,
)

from bootcover.intervals.clusters import TARGETS
from bootcover.intervals.targets import QUANTITIES
from bootcover.studies.spec.fields import (
    Name,
    Section,
    choose,
    one_of,
    open_table,
)

NEXT_PERIOD = "next_period"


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
