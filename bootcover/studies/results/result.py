"""`StudyResult`: the tables of a result folder, finished or not."""

import html
import os
import textwrap
from collections.abc import Iterator
from functools import cached_property

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from bootcover.coverage import Coverage
from bootcover.errors import BootcoverError, require_choice
from bootcover.files import open_atomically, write_table
from bootcover.studies.results.folder import CHECKPOINT, Folder, Manifest, gaps, shard_range
from bootcover.studies.results.reduction import Reduction, per_data_set


class StudyResult:
    """What a folder held when it was opened. Tables are computed from its checkpoints on first use."""

    def __init__(self, folder: Folder, manifest: Manifest) -> None:
        self.folder, self.manifest, self.is_temporary = folder.path, manifest, folder.is_temporary
        self.name: str = manifest["name"]
        self.seed: int = manifest["seed"]
        self._folder, self._entries = folder, manifest["scenarios"]
        self.grid_keys: list[str] = list(self._entries[0]["grid"])
        self._stored = {e["key"]: folder.stored(e["key"], range(e["n_datasets"])) for e in self._entries}
        self._gaps = [gaps(self._stored[e["key"]], range(e["n_datasets"])) for e in self._entries]

    @property
    def complete(self) -> bool:
        return not any(self._gaps)

    @property
    def scenarios(self) -> pd.DataFrame:
        """A row per scenario, with its design in words."""
        return pd.DataFrame(
            {"scenario": entry["name"], **entry["grid"], "n_datasets": entry["n_datasets"]}
            | {"n_done": entry["n_datasets"] - sum(map(len, missing))}
            | {"n_boot": entry["n_boot"], "description": entry["description"]}
            for entry, missing in zip(self._entries, self._gaps, strict=True)
        )

    @property
    def missing(self) -> list[str]:
        """Sentences on what has not been run."""
        if self.complete:
            return []
        done, asked = self.scenarios[["n_done", "n_datasets"]].sum()
        sentences = [
            f"The study is unfinished: {done:,} of {asked:,} data sets are done. Run it again to resume."
        ]
        n_shards = self.manifest["n_shards"]
        late = [str(shard) for shard in range(1, n_shards + 1) if self._lacks(shard, n_shards)]
        if n_shards > 1:
            sentences.append(f"Missing or unfinished shards, of {n_shards}: {', '.join(late)}.")
        return sentences

    def _lacks(self, shard: int, n_shards: int) -> bool:
        return any(
            gaps(self._stored[e["key"]], shard_range(e["n_datasets"], shard, n_shards)) for e in self._entries
        )

    @cached_property
    def _tables(self) -> dict[str, pd.DataFrame]:
        parts: dict[str, list[pd.DataFrame]] = {}
        for entry in self._entries:
            reduction = Reduction(entry)
            for rows in self._read(entry):
                reduction.add(rows)
            for name, table in reduction.tables().items():
                keys = {"scenario": entry["name"]} | (
                    entry["grid"] if name in ("coverage", "breakdown") else {}
                )
                parts.setdefault(name, []).append(table.assign(**keys)[[*keys, *table]])
        return {
            name: pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
            for name, tables in parts.items()
        }

    def _read(self, entry: Manifest, first: int | None = None) -> Iterator[pa.Table]:
        stop = entry["n_datasets"] if first is None else min(first, entry["n_datasets"])
        return self._folder.read(
            entry["key"], [p for p in self._stored[entry["key"]] if p.start < stop], stop
        )

    @cached_property
    def coverage(self) -> Coverage:
        failed = self.failures[self.failures["what"] == "data set"]
        causes = (
            failed.groupby(["cause", "method"], sort=False)["count"]
            .sum()
            .sort_values(ascending=False, kind="stable")
        )
        notes = [
            f"No interval from {', '.join(causes[cause].index)}: {cause}"
            for cause in causes.index.unique("cause")[:3]
        ]
        return Coverage(self._tables["coverage"], self._tables["breakdown"], notes=notes + self.missing)

    @property
    def table(self) -> pd.DataFrame:
        """coverage.csv: a row per scenario, target, level and method."""
        return self._tables["coverage"]

    @property
    def breakdown(self) -> pd.DataFrame:
        return self._tables["breakdown"]

    @property
    def differences(self) -> pd.DataFrame:
        """`method` minus `other` on the same data sets, with the errors of those paired differences."""
        return self._tables["differences"]

    @property
    def failures(self) -> pd.DataFrame:
        """Data sets that gave no interval, and refits that failed, by cause."""
        return self._tables["failures"]

    def datasets(self, scenario: str | None = None, first: int | None = None) -> pd.DataFrame:
        """A row per data set, method, target and level; optionally of one scenario's `first` data sets."""
        if scenario is not None:
            require_choice("scenario", scenario, [entry["name"] for entry in self._entries])
        parts = list(self._tidy(scenario, first))
        return (pa.concat_tables(parts) if parts else per_data_set("", CHECKPOINT.empty_table())).to_pandas()

    def _tidy(self, scenario: str | None = None, first: int | None = None) -> Iterator[pa.Table]:
        for entry in self._entries:
            if scenario in (None, entry["name"]):
                yield from (per_data_set(entry["name"], rows) for rows in self._read(entry, first))

    def write_tables(self) -> None:
        """Write the CSV files and datasets.parquet. A run does so once the study is complete."""
        for name, table in self._tables.items():
            write_table(table, self.folder / f"{name}.csv")
        schema = per_data_set("", CHECKPOINT.empty_table()).schema
        with (
            open_atomically(self.folder / "datasets.parquet") as file,
            pq.ParquetWriter(file, schema) as writer,
        ):
            for part in self._tidy():
                writer.write_table(part)

    def _heading(self) -> list[str]:
        about = (
            self._entries[0]["description"]
            if len(self._entries) == 1
            else f"{len(self._entries):,} scenarios."
        )
        return [f"Study {self.name!r}, seed {self.seed}", about]

    def __repr__(self) -> str:
        return "\n".join([*(textwrap.fill(line, 110) for line in self._heading()), "", str(self.coverage)])

    def _repr_html_(self) -> str:
        return (
            "".join(f"<p>{html.escape(line)}</p>" for line in self._heading()) + self.coverage._repr_html_()
        )


def load_result(folder: str | os.PathLike[str]) -> StudyResult:
    """Open the folder of a study, whether or not it has finished."""
    opened = Folder(folder)
    if (manifest := opened.read_manifest()) is None:
        raise BootcoverError(f"{str(folder)!r} holds no study: it has no manifest.json.")
    return StudyResult(opened, manifest)
