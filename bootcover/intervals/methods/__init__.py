"""The interval methods, a module each. docs/methods.md states their algorithms."""

from collections.abc import Sequence
from importlib import import_module

from bootcover.errors import require_choice
from bootcover.intervals.task import Method

# Each method's module has a function of the same name. These are the sets of refits that it uses.
_REFITS: dict[str, dict[str, int]] = {
    "pivot": {"penalised": 1},
    "plugin": {},
    "naive": {"condition": 1},
    "conditional": {"condition": 1},
    "redraw": {"redraw": 1},
    "oracle": {},
}
METHOD_NAMES = tuple(_REFITS)


def get_method(method: str | Method) -> Method:
    if callable(method):
        return method
    require_choice("method", method, METHOD_NAMES)
    return getattr(import_module(f"{__name__}.{method}"), method)


def method_name(method: str | Method) -> str:
    return method if isinstance(method, str) else getattr(method, "__name__", type(method).__name__)


def count_refits(methods: Sequence[str | Method], n_boot: int) -> int:
    """Refits per data set, given that methods share them."""
    shared = {kind: count for m in methods if isinstance(m, str) for kind, count in _REFITS[m].items()}
    return n_boot * sum(shared.values())
