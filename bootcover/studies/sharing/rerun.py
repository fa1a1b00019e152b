"""The folder rerun/: the study file, the user's code and tables, and the versions that ran them."""

import shlex
import sys
import tomllib
from collections.abc import Mapping
from functools import lru_cache
from importlib import metadata
from pathlib import Path
from typing import Any

from bootcover.design.terms.relations import RELATIONS
from bootcover.errors import BootcoverError
from bootcover.files import write_atomically
from bootcover.intervals.methods import method_name
from bootcover.robust.parts import Parts
from bootcover.studies.results.cells import Manifest
from bootcover.studies.results.folder import Folder
from bootcover.studies.sharing.function_text import Script, is_local_path
from bootcover.studies.sharing.toml_text import toml_text
from bootcover.studies.spec.code import imported_modules, with_own_modules
from bootcover.studies.spec.methods import BUILT_IN
from bootcover.studies.spec.scenarios import Settings
from bootcover.studies.spec.sources import GUIDE, REQUIREMENTS, RERUN, STUDY_FILE, TableSource
from bootcover.studies.spec.study import Study

_TABLE_KEYS = {"table", "data", "newdata", *RELATIONS}
_FUNCTIONS_FILE = "study-functions.py"  # no module can have this name
_NOT_PACKAGES = ("python", "system", "processor")


class Rerun:
    """Make it before any of the study's functions has run, which may alter their variables."""

    def __init__(self, study: Study) -> None:
        self._study, self._script = study, Script([name for names in BUILT_IN.values() for name in names])
        self._tables: dict[str, TableSource] = {}
        self._given: set[str] = set()  # the names of the functions that were given in Python
        self._lacks: list[str] = []
        self._settings: Settings = self._portable(study.settings, ())
        self._code, self._data = study.code_files, {}
        if self._given:
            self._write_functions()
        for name, table in self._tables.items():
            try:
                self._data[name] = table.file_content()
            except BootcoverError as error:
                self._lacks.append(f"the table {name}: {error}")
        try:
            self._study_text(0)
        except ValueError as error:
            self._lacks.append(f"{STUDY_FILE}: {error}")

    def _portable(self, value: Any, keys: tuple[str, ...]) -> Any:
        """With names inside rerun/ for its tables and functions."""
        if isinstance(value, dict):
            return {key: self._portable(item, (*keys, *key.split("."))) for key, item in value.items()}
        if isinstance(value, list):
            return [self._portable(item, keys) for item in value]
        if isinstance(value, str) and not _TABLE_KEYS.isdisjoint(keys):
            value = self._study.files.get(value, value)
        if isinstance(value, TableSource):
            self._tables[value.name] = value
            return value.name
        if isinstance(value, Parts):
            return value.__name__
        if callable(value):
            self._given.add(name := self._script.add(value))
            return (
                {method_name(value): name} if keys[-1] == "methods" and name != method_name(value) else name
            )
        if is_local_path(value):
            self._lacks.append(f"what {'.'.join(keys)} names: it is a path on this machine")
        return value

    def _write_functions(self) -> None:
        """One file has them all, with those that the study takes from its `code`."""
        used = [
            function
            for each in self._study.scenarios
            for function in (*each.truth_functions, *(method.function for method in each.spec.used_methods))
        ]
        for name, function in self._study.functions.items():
            if any(function is each for each in used):
                self._script.add(function, name)
        self._code = with_own_modules(_FUNCTIONS_FILE, self._script.text.encode())
        self._data |= self._script.files
        self._lacks += [f"the function {name}: it needs {why}" for name, why in self._script.lacks.items()]

    def added_to(self, manifest: Manifest) -> Manifest:
        return manifest | {
            "versions": manifest["versions"] | _library_versions(self._code),
            "study": self._settings,
            "function_names": sorted({*self._study.functions, *self._given}),
            "rerun": {"code": list(self._code), "data": list(self._data), "lacks": self._lacks},
        }

    def write(self, folder: Folder, manifest: Manifest) -> None:
        versions = [manifest["versions"], *manifest.get("later_versions", [])]
        first = {name: version for each in reversed(versions) for name, version in each.items()}
        texts = {
            REQUIREMENTS: "".join(
                f"{name}=={first[name]}\n" for name in sorted(first.keys() - _NOT_PACKAGES)
            ),
            GUIDE: self._guide(first),
        }
        if not any(lack.startswith(STUDY_FILE) for lack in self._lacks):
            texts[STUDY_FILE] = self._study_text(manifest["seed"])
        for name, content in (
            self._data | self._code | {k: text.encode() for k, text in texts.items()}
        ).items():
            _write_inside(folder, name, content)

    def _study_text(self, seed: int) -> str:
        """The user's own file, with its comments, if it needs only to be told more, such as its seed."""
        settings, text = self._settings | {"seed": seed}, self._study.text
        own = tomllib.loads(text)
        more = {key: value for key, value in settings.items() if key not in own}
        is_plain = not any(isinstance(value, dict | list) for value in more.values())
        if is_plain and all(repr(value) == repr(settings.get(key)) for key, value in own.items()):
            return toml_text(more) + text
        return toml_text(settings)

    def _guide(self, versions: dict[str, str]) -> str:
        code = next(iter(self._code), None)
        option = f" --code={shlex.quote(code)}" if code else ""
        lines = [
            "To run this study again, from this folder:",
            "",
            f"    pip install -r {REQUIREMENTS}",
            f"    bootcover study {STUDY_FILE}{option} --out again",
            "",
            *(["That runs the Python files here. Read them first."] if code else []),
            f"It was run by Python {versions['python']} on {versions['system']}, with the processor "
            f"{versions['processor']}.",
            "Other versions or processors may round differently. ../manifest.json has those of each run.",
            *(f"This folder lacks {lack}." for lack in self._lacks),
        ]
        return "\n".join(lines) + "\n"


def _write_inside(folder: Folder, name: str, content: bytes) -> None:
    path = folder.path / RERUN / name
    if not path.resolve().is_relative_to(folder.path.resolve() / RERUN):
        raise BootcoverError(f"{str(path)!r} links to a place outside {RERUN}/. Remove the link.")
    if not (path.is_file() and path.read_bytes() == content):
        folder.make(RERUN, *Path(name).parent.parts)
        write_atomically(path, content)


def _library_versions(code: dict[str, bytes]) -> dict[str, str]:
    """Of those that the user's code imports."""
    modules = {parts[0] for name, content in code.items() for parts in imported_modules(name, content)}
    modules -= {"bootcover", *sys.stdlib_module_names}
    owners = _owners(_installed()) if modules else {}
    return {name: metadata.version(name) for module in sorted(modules) for name in owners.get(module, ())}


def _installed() -> tuple[tuple[str, int], ...]:
    """It changes whenever a library is installed or removed."""
    folders = {Path(str(each.locate_file(""))) for each in metadata.distributions()}
    return tuple(sorted((str(folder), folder.stat().st_mtime_ns) for folder in folders if folder.is_dir()))


@lru_cache(maxsize=1)
def _owners(installed: object) -> Mapping[str, list[str]]:
    """Each module's distributions. Finding them reads the list of every installed file."""
    return metadata.packages_distributions()
