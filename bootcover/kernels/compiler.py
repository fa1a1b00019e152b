"""The decorators that own numba's options, its disk cache and the note about compiling."""

import contextlib
import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
from llvmlite.binding import get_host_cpu_name, parse_assembly
from numba.core.caching import FunctionCache, NullCache
from numba.core.codegen import JITCodeLibrary, get_host_cpu_features
from numba.core.compiler import Compiler
from numba.core.serialize import dumps

from bootcover.errors import BootcoverError
from bootcover.files import write_atomically

Function = TypeVar("Function", bound=Callable[..., Any])

INTERPRETED = bool(vars(numba.config)["DISABLE_JIT"])


def _compiled(function: Any, **options: Any) -> Any:
    # Kernels never allocate, so they need no reference counts; division by zero gives inf, as in numpy.
    options |= {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
    return numba.njit(function, **options)


def kernel(function: Function) -> Function:
    """A compiled function that only other compiled functions call."""
    # Left unsaid, forceinline is inherited from the first caller, and the code grows tenfold.
    return _compiled(function, no_cpython_wrapper=True, pipeline_class=_LinkOnly, forceinline=False)


def inlined(function: Function) -> Function:
    """A kernel merged into its callers, so that the results they ignore are never computed."""
    return _compiled(function, no_cpython_wrapper=True, pipeline_class=_LinkOnly, forceinline=True)


def entry_point(function: Function) -> Function:
    """A kernel that Python calls. It releases the GIL, and is cached on disk where that is possible."""
    compiled = _compiled(function, nogil=True)
    if not INTERPRETED and not os.environ.get("BOOTCOVER_NO_CACHE"):
        try:
            compiled._cache = _KernelCache(function)
        except RuntimeError:  # no writable folder
            compiled._cache = _NoCache()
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


class _CheckedFiles:
    """A file for each build, led by its checksum. Damaged machine code would crash, or compute nonsense."""

    def __init__(self, folder: str, name: str) -> None:
        self.folder, self.name = Path(folder), name

    def path(self, key: Any) -> Path:
        build = hashlib.sha256(f"{_fingerprint()} {key}".encode()).hexdigest()[:16]
        return self.folder / f"{self.name}-{build}.nbc"

    def load(self, key: Any) -> Any:
        path = self.path(key)
        checksum, _, content = path.read_bytes().partition(b"\n")
        return pickle.loads(content) if checksum == _checksum(path, content) else None

    def save(self, key: Any, compiled: Any) -> None:
        path, content = self.path(key), dumps(compiled)
        write_atomically(path, _checksum(path, content) + b"\n" + content)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(path.name) + content).hexdigest().encode()


class _KernelCache(FunctionCache):
    """numba's cache, in files of our own. A cache that fails only costs time."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base)

    def load_overload(self, signature: Any, context: Any) -> Any:
        loaded = None
        with contextlib.suppress(OSError):
            loaded = super().load_overload(signature, context)
        if loaded is None:
            _announce_compiling("later runs skip this")
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, BootcoverError):
            super().save_overload(signature, compiled)


class _NoCache(NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce_compiling("set NUMBA_CACHE_DIR to a writable folder to keep the result")


@cache
def _fingerprint() -> str:
    """numba watches only a function's own file, and lets different processors share a file name."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    machine = f"{numba.__version__} {get_host_cpu_name()} {get_host_cpu_features()}"
    return hashlib.sha256(b"".join(sources) + machine.encode()).hexdigest()[:16]


@cache
def _announce_compiling(advice: str) -> None:
    print(f"bootcover: compiling for this machine; {advice}.", file=sys.stderr, flush=True)
