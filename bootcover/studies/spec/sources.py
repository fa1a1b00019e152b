"""The tables that a study reads."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bootcover.errors import BootcoverError
from bootcover.files import write_atomically
from bootcover.tables.kinds import plain_table


@dataclass(frozen=True, eq=False)
class TableSource:
    """A copy of a table as it was, and its digest, by which a result folder notices when it has changed."""

    content: pd.DataFrame | bytes
    digest: str
    path: Path | None = None

    @classmethod
    def of_frame(cls, frame: pd.DataFrame) -> "TableSource":
        frame = plain_table(frame)
        text = frame.to_csv(index=False, lineterminator="\n")
        return cls(frame.copy(), hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest())

    @classmethod
    def of_file(cls, path: Path) -> "TableSource":
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            raise ValueError(f"there is no readable file {str(path)!r}.")
        content = path.read_bytes()
        return cls(content, hashlib.sha256(content).hexdigest(), path)

    @contextmanager
    def opened(self) -> Iterator[pd.DataFrame | Path]:
        """What `read_table` takes. The user's own file may have been edited, or be on another machine."""
        if self.path is None:
            yield self.content
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, self.path.name)
            write_atomically(copy, self.content)
            try:
                yield copy
            except BootcoverError as error:
                raise BootcoverError(str(error).replace(str(copy), str(self.path))) from None
