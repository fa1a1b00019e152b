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
from llvmlite.binding import parse_assembly
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])

INTERPRETED = bool(vars(numba.config)["DISABLE_JIT"])


def _compiled(function: Any, **options: Any) -> Any:
    # Kernels never allocate, so they need no reference counts; division by zero gives inf, as in numpy.
    options |= {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    return numba.njit(function, **options)


def kernel(function: Function) -> Function:
    """A compiled function that only other compiled functions call."""
    return _compiled(function, no_cpython_wrapper=True, pipeline_class=_LinkOnly)


def inlined(function: Function) -> Function:
    """A kernel merged into its callers, so that the results they ignore are never computed."""
    return _compiled(function, no_cpython_wrapper=True, pipeline_class=_LinkOnly, forceinline=True)


def entry_point(function: Function) -> Function:
    """A kernel that Python calls. It releases the GIL, and is cached on disk where that is possible."""
    compiled = _compiled(function, nogil=True)
    if not INTERPRETED and not os.environ.get("BOOTCOVER_NO_CACHE"):
        with contextlib.suppress(RuntimeError):  # no writable cache folder: compile in each process
            compiled._cache = _SourceKeyedCache(function)
    return compiled


class _LinkOnlyLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # numba goes on to set the function's environment variable, so that much must exist.
        module, variables = self._final_module, self._final_module.global_variables
        names = {variable.name for variable in variables if "NumbaEnv" in variable.name}
        self._final_module = parse_assembly(
            "".join(f'@"{name}" = common global ptr null\n' for name in names)
        )
        super()._finalize_final_module()
        self._final_module = module


class _LinkOnly(Compiler):
    """Leaves optimising and machine code to the entry points.

    numba would do both for every function together with all that it calls, which triples the first wait.
    """

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkOnlyLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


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
