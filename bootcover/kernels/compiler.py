"""The decorators that own numba's options, its disk cache and the note about compiling."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

INTERPRETED = bool(numba.config.DISABLE_JIT)

# Kernels never allocate, so they need no reference counts; division by zero gives inf, as in numpy.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A compiled function that only other compiled functions call."""
    return numba.njit(function, no_cpython_wrapper=True, **_OPTIONS)


def inlined(function: Function) -> Function:
    """A kernel merged into its callers, so that the results they ignore are never computed."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)


def entry_point(function: Function) -> Function:
    """A kernel that Python calls. It releases the GIL, and is cached on disk where that is possible."""
    compiled = numba.njit(function, nogil=True, **_OPTIONS)
    if not INTERPRETED and not os.environ.get("BOOTCOVER_NO_CACHE"):
        with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
            compiled._cache = _SourceKeyedCache(function)
    return compiled


class _SourceKeyedCache(FunctionCache):
    """numba watches only a function's own file, so key its cache on every kernel's source."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(signature, codegen), _source_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        loaded = super().load_overload(signature, context)
        if loaded is None:
            _announce_compiling()
        return loaded


@cache
def _source_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


@cache
def _announce_compiling() -> None:
    print("bootcover: compiling for this machine; later runs skip this.", file=sys.stderr, flush=True)
