"""A cell is one method's answers for one estimand, at one level. Results are stored and found by cell."""

from typing import Any, NamedTuple

from bootcover.studies.spec.methods import FIT, TEST

Manifest = dict[str, Any]


class Cell(NamedTuple):
    estimand: str
    quantity: str  # "total", "mean", "parameter" or "test"
    method: str
    level: float | None  # None for a test, and for the fit's estimate
    key: str  # changes with the estimand's or the method's definition, but not with a built-in's name

    @property
    def is_interval(self) -> bool:
        return self.level is not None

    @property
    def is_test(self) -> bool:
        return self.quantity == TEST

    @property
    def is_estimate(self) -> bool:
        return not (self.is_interval or self.is_test)


def new_cell(estimand: Manifest, method: str, method_key: str, level: float | None) -> Cell:
    return Cell(
        estimand["name"], estimand["quantity"], method, level, f"{estimand['key']}|{method_key}|{level}"
    )


def levels_of(entry: Manifest, estimand: Manifest) -> list[Any]:
    return [None] if estimand["quantity"] == TEST else entry["levels"]


def cells_of(entry: Manifest, imported: Manifest | None = None) -> list[Cell]:
    """Those of a scenario's entry in the manifest, in the order of the tables."""
    cells = []
    for estimand in entry["estimands"]:
        if estimand["has_estimates"]:
            cells.append(new_cell(estimand, FIT, FIT, None))
        for level in levels_of(entry, estimand):
            cells += [new_cell(estimand, name, key, level) for name, key in estimand["methods"].items()]
            for name, record in (imported or {}).items():
                held = record["cells"].get(entry["key"], ())
                keys = [record["key"], *record.get("earlier_keys", [])]  # the latest import first
                versions = (new_cell(estimand, name, key, level) for key in keys)
                cells += [cell for cell in versions if cell.key in held][:1]
    return cells
