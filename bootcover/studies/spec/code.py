"""The Python file that supplies the functions which a study file names. A study file alone runs no code."""

import inspect
import os
import runpy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from bootcover.errors import BootcoverError, NotApplicableError

Functions = dict[str, Callable[..., Any]]

_MODULE = "<code>"


def load_functions(code: str | os.PathLike[str] | None) -> Functions:
    """Run the file, and return its functions by name. Like a script, it may import its neighbours."""
    if code is None:
        return {}
    if not isinstance(code, str | os.PathLike) or not os.path.isfile(code):
        raise BootcoverError(f"code must be the path of a Python file, not {code!r:.200}.")
    if (folder := str(Path(code).absolute().parent)) not in sys.path:
        sys.path.append(folder)
    try:
        namespace = runpy.run_path(os.fspath(code), run_name=_MODULE)
    except Exception as error:
        raise BootcoverError(f"Cannot run {os.fspath(code)!r}: {type(error).__name__}: {error}") from error
    return {name: value for name, value in namespace.items() if callable(value)}


def bare_name(name: str) -> str:
    """A manifest has a function that was given in Python as its name in angle brackets."""
    return name.removeprefix("<").removesuffix(">")


def is_defined_in_code(function: object) -> bool:
    return getattr(function, "__module__", None) == _MODULE


def first_paragraph(function: object) -> str:
    """Of its docstring, on one line."""
    documented = function.func if isinstance(function, partial) else function
    return " ".join(inspect.cleandoc(documented.__doc__ or "").split("\n\n")[0].split())


class AbsentFunction:
    """Stands in for a function when a study is rebuilt from its folder, which holds only the name."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise NotApplicableError(
            f"A folder does not hold the function {self.__name__!r}. Pass the result that `run_study` "
            "returned, or give the function's file as `code`."
        )
