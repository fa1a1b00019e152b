"""A result folder: its manifest, checkpoints and locks."""

import io
import json
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from bootcover.coverage.measures import SUMS
from bootcover.errors import BootcoverError
from bootcover.files import write_atomically

FORMAT_VERSION = 1
TABLES = ("coverage.csv", "breakdown.csv", "differences.csv", "failures.csv", "datasets.parquet")
ROWS_AT_ONCE = 20_000
Manifest = dict[str, Any]

# In a checkpoint, a row is one data set's sums for one method, target, level and group. Rows are ordered by
# data set, target, level and method, and each of those has an overall row, even when it failed.
PER_CELL = pa.schema(
    {
        "dataset": pa.int64(),
        "singular": pa.bool_(),
        "method": pa.string(),
        "target": pa.string(),
        "level": pa.float64(),
        "failure": pa.string(),
        "n_refits": pa.int64(),
        "n_singular_refits": pa.int64(),
        "refit_failures": pa.string(),  # JSON: a count for each cause
        "example_lower": pa.float64(),
        "example_upper": pa.float64(),
        "example_truth": pa.float64(),
        "not_applicable": pa.bool_(),  # the failure is that the method does not apply
    }
)
CHECKPOINT = pa.schema(
    [
        *PER_CELL,
        ("by", pa.string()),
        ("group", pa.string()),
        *((name, pa.float64()) for name in SUMS),
        ("widths", pa.list_(pa.float64())),  # each interval's, rounded to its bin
    ]
)

_CHECKPOINT_NAME = re.compile(r"([0-9]+)-([0-9]+)\.parquet")
_MANIFEST_KEYS = {"name", "seed", "study", "scenarios", "versions"}


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        if not isinstance(path, str | os.PathLike):
            raise BootcoverError(f"A study's result or folder is needed, not a {type(path).__name__}.")
        self.path = Path(path)
        self._name = repr(str(path))
        self.is_temporary = False

    @classmethod
    def temporary(cls) -> "Folder":
        """A folder that lasts as long as this object."""
        folder = cls(tempfile.mkdtemp(prefix="bootcover-"))
        folder.is_temporary = True
        weakref.finalize(folder, shutil.rmtree, folder.path, ignore_errors=True)
        return folder

    def read_manifest(self) -> Manifest | None:
        """None if no study has started here. A folder with others' files under our names is refused."""
        # Look for results first: a run that starts meanwhile writes its manifest before any of them.
        taken = [name for name in (*TABLES, "checkpoints") if os.path.exists(self.path / name)]
        if not os.path.exists(self.path / "manifest.json"):
            if taken:
                raise BootcoverError(
                    f"{self._name} has {taken[0]} but no manifest.json. Choose another folder."
                )
            return None
        try:
            manifest = json.loads((self.path / "manifest.json").read_bytes())
            newer, whole = manifest["format_version"] > FORMAT_VERSION, set(manifest) >= _MANIFEST_KEYS
        except (OSError, ValueError, KeyError, TypeError):
            newer = whole = False
        if newer:
            raise BootcoverError(f"{self._name} was written by a later bootcover. Upgrade to open it.")
        if not whole:
            raise BootcoverError(
                f"The manifest.json in {self._name} is not a study's. Choose another folder."
            )
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(
            self.path / "manifest.json", json.dumps(manifest, indent=1, ensure_ascii=False) + "\n"
        )

    @contextmanager
    def locked(self, name: str, *, wait: bool) -> Iterator[None]:
        """The system drops the lock when its process dies, so a killed run leaves nothing to clean up."""
        self._make(self.path / "locks")
        # The fallback is a marker file, which would outlive a killed run.
        lock = FileLock(self.path / "locks" / f"{name}.lock", fallback_to_soft=False)
        try:
            lock.acquire(blocking=wait)
        except Timeout:
            raise BootcoverError(
                f"Another run is doing this work in {self._name}. Wait for it, or give each run a shard."
            ) from None
        except (OSError, NotImplementedError) as error:
            raise BootcoverError(
                f"Cannot lock {self._name}: {error}. Choose a folder on a file system that has flock."
            ) from None
        try:
            yield
        finally:
            lock.release()

    def _make(self, path: Path) -> None:
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BootcoverError(f"Cannot write in {self._name}: {error.strerror}.") from None

    def _checkpoint(self, key: str, datasets: range) -> Path:
        return self.path / "checkpoints" / key / f"{datasets.start:08d}-{datasets.stop - 1:08d}.parquet"

    def write_checkpoint(self, key: str, datasets: range, table: pa.Table) -> None:
        path, buffer = self._checkpoint(key, datasets), io.BytesIO()
        pq.write_table(table, buffer, compression="zstd", write_page_checksum=True, write_statistics=False)
        self._make(path.parent)
        write_atomically(path, buffer.getvalue())

    def stored(self, key: str, wanted: range) -> list[range]:
        """The checkpoints that hold some wanted data sets, in order. A truncated one counts as absent."""
        names = [path.name for path in (self.path / "checkpoints" / key).glob("*.parquet")]
        found = [
            range(int(match[1]), int(match[2]) + 1)
            for match in map(_CHECKPOINT_NAME.fullmatch, names)
            if match
        ]
        found = [part for part in found if part.start < wanted.stop and part.stop > wanted.start]
        whole = [part for part in found if _has_footer(self._checkpoint(key, part))]
        return sorted(whole, key=lambda part: (part.start, part.stop))

    def read(self, key: str, stored: Iterable[range], stop: int) -> Iterator[pa.Table]:
        """Data sets below `stop`, each once and in order, a bounded number of rows at a time."""
        tables, reached = [], 0
        for part in stored:
            if min(part.stop, stop) <= reached:
                continue
            table = self._read_checkpoint(self._checkpoint(key, part))
            if part.start < reached or part.stop > stop:
                table = table.filter((pc.field("dataset") >= reached) & (pc.field("dataset") < stop))
            tables.append(table)
            reached = part.stop
            if sum(map(len, tables)) >= ROWS_AT_ONCE or sum(table.nbytes for table in tables) >= 2**24:
                yield pa.concat_tables(tables)
                tables = []
        if tables:
            yield pa.concat_tables(tables)

    def _read_checkpoint(self, path: Path) -> pa.Table:
        try:
            with path.open("rb") as file:
                table = pq.ParquetFile(file, page_checksum_verification=True).read(use_threads=False)
        except (OSError, pa.ArrowException):
            raise BootcoverError(f"{str(path)!r} is damaged. Delete it and run the study again.") from None
        if "not_applicable" not in table.column_names:  # optional in format 1
            table = table.append_column("not_applicable", pa.repeat(False, len(table)))
        return table.select(CHECKPOINT.names)


def _has_footer(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(pq.read_metadata(file).num_rows)
    except (OSError, pa.ArrowException):
        return False


def gaps(stored: Iterable[range], wanted: range) -> list[range]:
    """The parts of `wanted` that the ordered ranges leave out."""
    found, reached = [], wanted.start
    for part in [*stored, range(wanted.stop, wanted.stop)]:
        found.append(range(reached, min(part.start, wanted.stop)))
        reached = max(reached, part.stop)
    return [gap for gap in found if gap]


def shard_range(n_datasets: int, shard: int, n_shards: int) -> range:
    """Shard I of N takes the I-th part of every scenario, so that shards take equally long."""
    return range(n_datasets * (shard - 1) // n_shards, n_datasets * shard // n_shards)
