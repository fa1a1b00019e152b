"""The parts of a study that its text does not hold: tables, and users' functions."""

import hashlib
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from bootcover.intervals.methods import method_name


@dataclass(frozen=True, eq=False)
class TableSource:
    """A table, with a digest of its content so that a result folder notices when it has changed."""

    content: pd.DataFrame | Path
    digest: str

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "TableSource":
        text = frame.to_csv(index=False, lineterminator="\n")
        return cls(frame.copy(), hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest())

    @classmethod
    def of_file(cls, path: Path) -> "TableSource":
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            raise ValueError(f"there is no readable file {str(path)!r}.")
        with path.open("rb") as file:
            return cls(path, hashlib.file_digest(file, "sha256").hexdigest())


def method_identity(method: str | Callable[..., object]) -> str:
    """Its name and, for a function, a digest of its source: an edited method is another method."""
    if isinstance(method, str):
        return method
    if isinstance(method, partial):
        return f"{method_identity(method.func)} {method.args} {method.keywords}"
    try:
        source = inspect.getsource(method)
    except (OSError, TypeError):  # typed at a prompt, or not a plain function
        return method_name(method)
    return f"{method_name(method)} {hashlib.sha256(source.encode()).hexdigest()[:16]}"
