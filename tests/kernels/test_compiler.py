"""Kernels compile once: one signature each, and a disk cache that is safe to share or to go without."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kernels import tour

import bootcover as bc
from bootcover.kernels.algebra.cholesky import trace_fill
from bootcover.kernels.data.compression import compress_responses
from bootcover.kernels.effects.posterior import condition_replicates
from bootcover.kernels.effects.units import unit_variances
from bootcover.kernels.search.refit import fit_replicates

NOTE = "bootcover: compiling"
FORMULA = "mass ~ length + (1 | site)"
# Setting a model up calls only the smallest entry point, so cases that need no fit stop there.
PROGRAM = f"""
import json, sys
import bootcover as bc
from bootcover.design import build_design
from bootcover.kernels.algebra.cholesky import trace_fill
from bootcover.kernels.search.refit import fit_replicates
from bootcover.model.fitted import Fitter

design = build_design({FORMULA!r}, bc.example("salamanders"), family="gaussian")
fitter = Fitter(design)
loglik = fitter.fit(design.y).loglik if sys.argv[1] == "fit" else None
compiled = sum(entry.stats.cache_misses.total() for entry in (trace_fill, fit_replicates))
print(json.dumps(dict(package=bc.__file__, loglik=loglik, compiled=compiled)))
"""


@pytest.fixture
def install(tmp_path):
    """A copy of the package that even root cannot cache in, since a file stands in the folder's place."""
    package = tmp_path / "site" / "bootcover"
    shutil.copytree(Path(bc.__file__).parent, package, ignore=shutil.ignore_patterns("*.nb?", ".*"))
    for marker in list((package / "kernels").glob("*/**/__init__.py")):  # the rest keep their bytecode
        shutil.rmtree(marker.with_name("__pycache__"), ignore_errors=True)
        marker.with_name("__pycache__").touch()
    return package


def start(install, home, job="set up", **variables):
    inherited = {
        name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "BOOTCOVER_"))
    }
    return subprocess.Popen(
        [sys.executable, "-c", PROGRAM, job],
        cwd=install.parent,
        env={**inherited, "HOME": str(home), "XDG_CACHE_HOME": str(home / "cache"), **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(install, process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    report = json.loads(output)
    assert Path(report["package"]).parent.samefile(install)
    return {**report, "notes": errors.count(NOTE)}


def test_a_read_only_install_shares_the_users_cache_or_goes_without(install, tmp_path):
    home, not_a_folder = tmp_path / "home", tmp_path / "file"
    not_a_folder.touch()
    processes = [start(install, folder, "fit") for folder in (home, home, not_a_folder)]
    *rivals, homeless = [finish(install, process) for process in processes]
    later = finish(install, start(install, home, "fit"))

    assert all(rival["compiled"] > 0 and rival["notes"] == 1 for rival in rivals)
    assert (homeless["compiled"], homeless["notes"]) == (2, 1)
    assert (later["compiled"], later["notes"]) == (0, 0)
    expected = bc.fit(FORMULA, bc.example("salamanders")).loglik
    assert [run["loglik"] for run in (*rivals, homeless, later)] == pytest.approx([expected] * 4, abs=1e-9)


def test_editing_any_kernel_file_leaves_the_cache_behind(install, tmp_path):
    assert [finish(install, start(install, tmp_path))["compiled"] for _ in range(2)] == [1, 0]
    with (install / "kernels" / "likelihood" / "quadrature.py").open(
        "a"
    ) as source:  # not the entry point's own file
        source.write("# edited\n")
    assert finish(install, start(install, tmp_path))["compiled"] == 1


def changed_at(content, at):
    return content[:at] + bytes(byte ^ 0x55 for byte in content[at : at + 8]) + content[at + 8 :]


def test_a_damaged_cache_only_costs_time(install, tmp_path):
    finish(install, start(install, tmp_path))
    (machine_code,) = tmp_path.rglob("*.nb?")
    whole = machine_code.read_bytes()
    for damaged in (whole[:100], changed_at(whole, 400)):
        machine_code.write_bytes(damaged)
        assert finish(install, start(install, tmp_path))["compiled"] == 1
    assert finish(install, start(install, tmp_path))["compiled"] == 0


def test_the_cache_can_be_switched_off(install, tmp_path):
    assert finish(install, start(install, tmp_path, BOOTCOVER_NO_CACHE="1"))["compiled"] == 1
    assert not list(tmp_path.rglob("*.nb?"))


def test_each_entry_point_has_one_signature_whatever_the_input():
    for name in tour.MODELS:
        tour.results(name)
    for family in ("gaussian", "poisson"):
        model = bc.fit("count ~ x + (1 | g)", tour.make_table("crossed"), family=family)
        responses = np.abs(np.rint(bc.simulate(model, 9, seed=1)))
        read_only = responses.copy()
        read_only.flags.writeable = False
        expected = bc.refit(model, responses).loglik
        strided = np.repeat(responses, 2, axis=1)[:, ::2]
        for variant in (read_only, strided, np.asfortranarray(responses), responses.astype(np.int32)):
            np.testing.assert_allclose(bc.refit(model, variant).loglik, expected, rtol=1e-12)
        for count in (1, 9):  # a one-row table is contiguous in both orders
            bc.refit(model, np.asfortranarray(responses[:count]))
        bc.bootstrap(model, 39, seed=1).confint(method="studentised")
        assert len(model.effects) == 3
    for entry in (trace_fill, fit_replicates, compress_responses, condition_replicates, unit_variances):
        assert len(entry.signatures) == 1 + (entry is fit_replicates), entry  # with propagation, and without
