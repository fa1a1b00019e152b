"""What a result folder records about its study, and whether another run may add to it."""

import json
import platform
from importlib.metadata import version

from bootcover import __version__
from bootcover.errors import BootcoverError
from bootcover.intervals.methods import method_name
from bootcover.studies.results.folder import FORMAT_VERSION, Folder, Manifest
from bootcover.studies.running.experiment import Experiment
from bootcover.studies.spec.fingerprints import fingerprint
from bootcover.studies.spec.scenarios import Scenario, shown
from bootcover.studies.spec.study import Study
from bootcover.studies.truth.description import describe

LIBRARIES = ("numpy", "scipy", "pandas", "numba", "pyarrow", "joblib")


def build_manifest(study: Study, seed: int, n_shards: int) -> Manifest:
    """Building each scenario's design is also the last check on the study, before any work."""
    return {
        "format_version": FORMAT_VERSION,
        "name": study.name,
        "seed": seed,
        "n_shards": n_shards,
        "versions": {"bootcover": __version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        "study": json.loads(json.dumps(study.settings, default=lambda value: f"<{shown(value)}>")),
        "study_folder": str(study.folder),
        "scenarios": [_entry(scenario, Experiment(scenario, seed)) for scenario in study.scenarios],
    }


def _entry(scenario: Scenario, experiment: Experiment) -> Manifest:
    spec = scenario.spec
    return {
        "name": scenario.name,
        "key": scenario.key,
        "grid": scenario.grid,
        "n_datasets": spec.n_datasets,
        "n_boot": spec.n_boot,
        "methods": spec.method_names,
        "targets": {aim.name: aim.fitted.quantity for aim in experiment.setting.targets},
        "levels": spec.levels,
        "description": describe(spec, experiment.setting),
        "identity": scenario.identity,
        "fingerprints": {
            method_name(method): fingerprint(method) for method in spec.methods if callable(method)
        },
    }


def continued(stored: Manifest, manifest: Manifest) -> Manifest:
    """The first run's versions stay. Each later run's are added, where they differ from those."""
    first, later = stored["versions"], stored.get("later_versions", [])
    others = {name: version for name, version in manifest["versions"].items() if first.get(name) != version}
    if others and others not in later:
        later = [*later, others]
    return manifest | {"versions": first} | ({"later_versions": later} if later else {})


def require_same_study(folder: Folder, stored: Manifest, study: Study, seed: int) -> None:
    """A run may add data sets and scenarios to a folder, and change nothing else."""
    keys = {scenario.key for scenario in study.scenarios}
    lost = [entry for entry in stored["scenarios"] if entry["key"] not in keys]
    if stored["seed"] != seed:
        reason = f"its seed is {stored['seed']}, not {seed}"
    elif stored["versions"]["bootcover"] != __version__:
        reason = f"it was run by bootcover {stored['versions']['bootcover']}, whose numbers may differ"
    elif lost:
        namesakes = [scenario for scenario in study.scenarios if scenario.name == lost[0]["name"]]
        reason = f"its scenario {lost[0]['name']!r} is not in this study"
        if namesakes:
            reason = (
                f"{_difference(lost[0]['identity'], namesakes[0].identity)} differs in {lost[0]['name']!r}"
            )
    else:
        return
    raise BootcoverError(f"{str(folder.path)!r} holds a different study: {reason}. Choose another folder.")


def _difference(ours: Manifest, theirs: Manifest) -> str:
    for key in ours | theirs:
        one, other = ours.get(key), theirs.get(key)
        if one != other:
            return (
                f"{key}.{_difference(one, other)}"
                if isinstance(one, dict) and isinstance(other, dict)
                else key
            )
    return "something"
