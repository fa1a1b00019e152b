"""What an expression can evaluate to, and the checks that a function makes on its arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from bootcover.arrays import Floats
from bootcover.errors import BootcoverError
from bootcover.formula.syntax import Node
from bootcover.tables.columns import Columns
from bootcover.tables.labels import Factor, factorize, label


@dataclass(frozen=True, eq=False)
class Basis:
    """Several columns from one variable."""

    matrix: Floats
    suffixes: list[str]


# An array is a number or a truth value for each row, or (with no axis) one for all. A tuple comes from c().
Value = np.ndarray | Factor | Basis | str | tuple[float | str, ...]

TRUE, FALSE = np.asarray(True), np.asarray(False)


@dataclass(frozen=True, eq=False)
class Call:
    """One use of a function or an operator."""

    node: Node
    columns: Columns
    frozen: Callable[[Callable[[], Any]], Any]  # calls its argument once, on the fitted rows, and caches it

    def fail(self, problem: str) -> NoReturn:
        raise BootcoverError(f"In {self.node.text[:80]!r}, {problem}.")

    def numbers(self, value: Value) -> Floats:
        if isinstance(value, Factor):
            what = (
                f"Column {self.node.value!r}"
                if self.node.kind == "name"
                else f"The column in {self.node.text!r}"
            )
            return self.columns.factor_numbers(value, what)
        if isinstance(value, Basis) and len(value.suffixes) == 1:
            return value.matrix[:, 0]
        if not isinstance(value, np.ndarray | np.generic):
            self.fail("a number or a numeric column is needed")
        return np.asarray(value, dtype=float)

    def column(self, value: Value) -> Floats:
        numbers = self.numbers(value)
        if numbers.ndim == 0:
            self.fail("a column is needed, not a constant")
        self.columns.require_finite(numbers, f"The argument of {self.node.text!r}")
        return numbers

    def factor(self, value: Value) -> Factor:
        if isinstance(value, Factor):
            return value
        if isinstance(value, np.ndarray) and value.dtype == bool and value.ndim:
            return Factor(value.astype(np.int64), ["FALSE", "TRUE"])
        return factorize(self.column(value))

    def constants(self, value: Value, name: str) -> tuple[float | str, ...]:
        if isinstance(value, tuple):
            return value
        if isinstance(value, str):
            return (value,)
        if not isinstance(value, np.ndarray | np.generic) or value.ndim:
            self.fail(f"{name} must be constant, not a column")
        return (value.item(),)

    def labels(self, value: Value, name: str) -> list[str]:
        return [label(item) for item in self.constants(value, name)]

    def points(self, value: Value, name: str) -> Floats:
        items = self.constants(value, name)
        if any(isinstance(item, str) or item != item for item in items):
            self.fail(f"{name} must be numeric")
        return np.array(items, dtype=float)

    def number(self, value: Value, name: str) -> float:
        number = self.points(value, name)
        if len(number) != 1 or not np.isfinite(number[0]):
            self.fail(f"{name} must be one finite number")
        return float(number[0])

    def whole(self, value: Value, name: str, low: int, high: int) -> int:
        number = self.points(value, name)
        if len(number) != 1 or not low <= number[0] <= high or number[0] % 1:
            self.fail(f"{name} must be a whole number from {low} to {high:,}")
        return int(number[0])

    def flag(self, value: Value, name: str) -> bool:
        items = self.constants(value, name)
        if items not in ((True,), (False,)):
            self.fail(f"{name} must be TRUE or FALSE")
        return bool(items[0])
