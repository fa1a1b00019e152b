"""Writing files for users: whole or not at all, and never over an input."""

import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bootcover.errors import BootcoverError

PathLike = str | os.PathLike[str]


def require_output(path: PathLike, *, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse a destination that cannot or must not be written. Call it before any long work."""
    path = Path(path)
    if os.path.isdir(path):
        raise BootcoverError(f"The output {str(path)!r} is a folder. Give a file name.")
    if not os.path.isdir(path.parent):
        raise BootcoverError(f"Cannot write {str(path)!r}: there is no folder {str(path.parent)!r}.")
    if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise BootcoverError(f"Cannot write {str(path)!r}: permission denied.")
    for source in inputs:
        if source is not None and os.path.isfile(source) and os.path.isfile(path) and path.samefile(source):
            raise BootcoverError(f"The output {str(path)!r} is also an input. Choose another name.")


@contextmanager
def open_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """A file that replaces `path` in one step, so that a crash leaves the old file or the whole new one."""
    is_stream = os.path.exists(path) and not os.path.isfile(path)  # a pipe or a device is never replaced
    try:
        with open(path, "wb") if is_stream else _draft_of(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        raise BootcoverError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from error


@contextmanager
def _draft_of(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: PathLike, data: str | bytes) -> None:
    with open_atomically(path) as file:
        file.write(data.encode() if isinstance(data, str) else data)
