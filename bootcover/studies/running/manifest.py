"""What a result folder records about its study, and whether another run may add to it."""

import json
import platform
from collections.abc import Iterator
from importlib.metadata import version

from bootcover import __version__
from bootcover.errors import BootcoverError, NotApplicableError
from bootcover.studies.estimands.tests import TestEstimand
from bootcover.studies.results.cells import Manifest
from bootcover.studies.results.folder import FORMAT_VERSION, Folder
from bootcover.studies.running.experiment import Experiment
from bootcover.studies.spec.fingerprints import fingerprint
from bootcover.studies.spec.methods import PARAMETER, TEST, UNITS, MethodSpec
from bootcover.studies.spec.scenarios import Scenario, digest, shown
from bootcover.studies.spec.study import Study
from bootcover.studies.truth.description import describe

LIBRARIES = ("numpy", "scipy", "pandas", "numba", "pyarrow", "joblib")


def build_manifest(study: Study, seed: int, n_shards: int) -> Manifest:
    """Building each scenario's design is also the last check on the study, before any work.

    The key of a user's function is its `identity`, until `settle_revisions` gives it a lasting one.
    """
    variables = [fingerprint(scenario.truth_functions) for scenario in study.scenarios]  # before any has run
    entries = [_entry(scenario, Experiment(scenario, seed)) for scenario in study.scenarios]
    for entry, scenario, own in zip(entries, study.scenarios, variables, strict=True):
        entry |= {"truth_variables": own} if scenario.truth_functions else {}
    _require_each_estimand_somewhere(entries)
    methods = [method for scenario in study.scenarios for method in scenario.spec.used_methods]
    function_names = set(study.function_names)

    def name_of(value: object) -> str:
        """A table or a function stands in the settings as its name, in angle brackets."""
        function_names.update([f"<{shown(value)}>"] if callable(value) else [])
        return f"<{shown(value)}>"

    return {
        "format_version": FORMAT_VERSION,
        "name": study.name,
        "seed": seed,
        "n_shards": n_shards,
        "versions": {"bootcover": __version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        "study": json.loads(json.dumps(study.settings, default=name_of)),
        "function_names": sorted(function_names),
        "study_folder": str(study.folder),
        "scenarios": entries,
        "methods": {method.name: _about(method) for method in methods},
        "functions": [],
        "imported": {},
        "set_aside": [],
    }


def _about(method: MethodSpec) -> Manifest:
    source = "built-in" if method.built_in else "function"
    return {"source": source, "runs": method.built_in or "", "description": method.description}


def _entry(scenario: Scenario, experiment: Experiment) -> Manifest:
    spec = scenario.spec
    try:
        estimands = list(_estimands(experiment))
    except BootcoverError as error:
        raise BootcoverError(f"Scenario {scenario.name!r}: {error}") from None
    return {
        "name": scenario.name,
        "key": scenario.key,
        "grid": scenario.grid,
        "n_datasets": spec.n_datasets,
        "n_boot": spec.n_boot,
        "levels": spec.levels,
        "estimands": estimands,
        "description": " ".join([describe(spec, experiment.setting), *_in_words(estimands)]),
        "identity": scenario.identity,
    }


def _estimands(experiment: Experiment) -> Iterator[Manifest]:
    specs = experiment.spec.estimands
    data = None if all(spec.kind == UNITS for spec in specs) else experiment.any_data_set()
    for spec, estimand in zip(specs, experiment.estimands.values(), strict=True):
        entry = {
            "name": estimand.name,
            "key": digest(spec.identity),
            "quantity": estimand.quantity,
            "methods": {name: method.identity for name, method in estimand.methods.items()},
            "has_estimates": spec.kind != TEST,
        }
        if isinstance(estimand, TestEstimand):
            entry |= {"alpha": estimand.alphas, "null_is_true": None}
        try:
            if data is not None and spec.kind != UNITS:
                estimand.true_value(data)
                if isinstance(estimand, TestEstimand):
                    entry["null_is_true"] = estimand.null_is_true(data)
        except NotApplicableError as error:
            entry["obstacle"] = str(error)
        yield entry


def _in_words(estimands: list[Manifest]) -> Iterator[str]:
    for quantity, heading in ((PARAMETER, "Parameters"), (TEST, "Tests against")):
        if names := [estimand["name"] for estimand in estimands if estimand["quantity"] == quantity]:
            yield f"{heading}: {'; '.join(names)}."


def _require_each_estimand_somewhere(entries: list[Manifest]) -> None:
    """Where a grid has scenarios without some parameter, it is only not applicable there."""
    estimands = [estimand for entry in entries for estimand in entry["estimands"]]
    possible = {estimand["name"] for estimand in estimands if "obstacle" not in estimand}
    for estimand in estimands:
        if estimand["name"] not in possible:
            kind = "Test" if estimand["quantity"] == TEST else "Target"
            raise BootcoverError(f"{kind} {estimand['name']!r}: {estimand['obstacle']}")


def continued(stored: Manifest, manifest: Manifest) -> Manifest:
    """With what earlier runs left: their versions, imported methods, and parts that were set aside."""
    if clash := sorted(stored["imported"].keys() & manifest["methods"].keys()):
        raise BootcoverError(f"The folder has an imported method {clash[0]!r}. Give yours another name.")
    first, later = stored["versions"], stored.get("later_versions", [])
    others = {name: version for name, version in manifest["versions"].items() if first.get(name) != version}
    if others and others not in later:
        later = [*later, others]
    kept = {"versions": first, "imported": stored["imported"], "set_aside": _set_aside(stored, manifest)}
    return manifest | kept | ({"later_versions": later} if later else {})


def _parts(manifest: Manifest) -> dict[tuple[str, str], set[str]]:
    """The study's methods, targets, tests and levels, each with its keys."""
    parts: dict[tuple[str, str], set[str]] = {}
    for entry in manifest["scenarios"]:
        for estimand in entry["estimands"]:
            kind = "test" if estimand["quantity"] == TEST else "target"
            parts.setdefault((kind, repr(estimand["name"])), set()).add(estimand["key"])
            for name, key in estimand["methods"].items():
                parts.setdefault(("method", repr(name)), set()).add(key)
            parts |= {
                ("level", f"{level:g}"): {f"{level:g}"} for level in entry["levels"] if kind == "target"
            }
    return parts


def _set_aside(stored: Manifest, manifest: Manifest) -> list[Manifest]:
    """The parts that have been dropped or changed. Their checkpoints stay."""
    earlier = [
        {"kind": kind, "name": name, "key": key}
        for (kind, name), keys in _parts(stored).items()
        for key in sorted(keys)
    ]
    now = _parts(manifest)
    in_use = {(kind, key) for (kind, _), keys in now.items() for key in keys}
    return [
        part | {"is_changed": (part["kind"], part["name"]) in now}
        for part in (*stored["set_aside"], *earlier)
        if (part["kind"], part["key"]) not in in_use
    ]


def require_same_study(folder: Folder, stored: Manifest, study: Study, seed: int) -> None:
    """A run may add data sets and scenarios, and change the methods, levels, targets and tests."""
    keys = {scenario.key for scenario in study.scenarios}
    lost = [entry for entry in stored["scenarios"] if entry["key"] not in keys]
    if stored["seed"] != seed:
        reason = f"its seed is {stored['seed']}, not {seed}"
    elif (stored["versions"]["bootcover"], stored["format_version"]) != (__version__, FORMAT_VERSION):
        reason = f"it was run by bootcover {stored['versions']['bootcover']}, whose numbers may differ"
    elif lost:
        namesakes = [scenario for scenario in study.scenarios if scenario.name == lost[0]["name"]]
        reason = f"its scenario {lost[0]['name']!r} is not in this study"
        if namesakes:
            key = _difference(lost[0]["identity"], namesakes[0].identity)
            reason = f"{key} differs in {lost[0]['name']!r}"
    else:
        return
    raise different_study(folder, reason)


def different_study(folder: Folder, reason: str) -> BootcoverError:
    return BootcoverError(f"{str(folder.path)!r} holds a different study: {reason}. Choose another folder.")


def _difference(ours: Manifest, theirs: Manifest) -> str:
    """The dotted key of the first value that differs."""
    for key in ours | theirs:
        one, other = ours.get(key), theirs.get(key)
        if one != other:
            are_tables = isinstance(one, dict) and isinstance(other, dict)
            return f"{key}.{_difference(ours[key], theirs[key])}" if are_tables else key
    return "something"
