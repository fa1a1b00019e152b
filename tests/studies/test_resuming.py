"""A folder never blends the results of two studies, whatever changes between runs or during one."""

import errno
import fcntl
import itertools
import json
from functools import cache, partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from study_samples import run, tanks

import bootcover as bc
from bootcover.studies import load_result, replay
from bootcover.studies.running import manifest, schedule

WIDTH = 1.0
OPTIONS = {"width": 1.0}


def draws(task, width):
    return task.rng.normal(task.estimate, width, (task.n_boot, len(task.labels)))


def by_closure(width):
    return lambda task: draws(task, width)


def by_global(width):
    globals()["WIDTH"] = width
    return lambda task: draws(task, WIDTH)


def by_mapping(width):
    OPTIONS["width"] = width
    return lambda task: draws(task, OPTIONS["width"])


class ByAttribute:
    def __init__(self, width):
        self.width = np.array([width])

    def __call__(self, task):
        return draws(task, self.width)


def by_bound_method(width):
    return ByAttribute(width).__call__


def by_partial(width):
    return partial(by_closure(width))


def by_helper(width):
    helper = (lambda task: draws(task, 1)) if width == 1 else (lambda task: draws(task, 5))
    return lambda task: helper(task)


def by_cached_helper(width):
    helper = cache(lambda: width)
    return lambda task: draws(task, helper())


def by_namespace(width):
    settings = SimpleNamespace(width=width)
    return lambda task: draws(task, settings.width)


def by_property(width):
    class Method:
        scale = property(lambda self: width)

        def __call__(self, task):
            return draws(task, self.scale)

    return Method()


KINDS = [by_closure, by_global, by_mapping, ByAttribute, by_bound_method, by_partial, by_helper]


def study(method, n_datasets=8):
    return tanks(methods=["plugin", method], targets="new", n_datasets=n_datasets)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize("make", KINDS)
def test_a_changed_method_replaces_its_own_results_which_return_with_it(tmp_path, make, computed):
    narrow = run(study(make(1), 4), tmp_path).table
    before, wide = contents(tmp_path / "checkpoints"), run(study(make(5), 4)).table
    computed.clear()
    changed = run(study(make(5), 4), tmp_path)
    assert changed.table.equals(wide) and not wide.equals(narrow)
    assert {method for _, method, _, _ in computed} == {wide["method"][1]}
    assert "Changed since an earlier run: the method" in str(changed)
    assert before.items() <= contents(tmp_path / "checkpoints").items()
    computed.clear()
    assert run(study(make(1), 4), tmp_path).table.equals(narrow)
    assert not computed
    assert run(study(make(1)), tmp_path).table.equals(run(study(make(1))).table)


def test_a_change_in_a_file_that_the_method_reads_is_noticed(tmp_path):
    def method(task):
        return draws(task, float((tmp_path / "width").read_text()))

    for width in ("1", "1.01", "1"):
        (tmp_path / "width").write_text(width)
        assert run(study(method), tmp_path / "out").table.equals(run(study(method)).table)


def test_a_failure_whose_cause_has_gone_is_run_again(tmp_path):
    def method(task):
        assert 3 not in task.stream.key
        return draws(task, float((tmp_path / "width").read_text()) if 6 in task.stream.key else 1)

    assert run(study(method), tmp_path / "out").table["n_failed"].tolist() == [0, 2]
    (tmp_path / "width").write_text("1")
    assert run(study(method), tmp_path / "out").table["n_failed"].tolist() == [0, 1]


@pytest.mark.parametrize("make", [*KINDS, by_cached_helper, by_namespace, by_property])
def test_a_change_that_shows_in_one_late_data_set_is_noticed(tmp_path, make):
    def seldom(inner):
        return lambda task: inner(task) if 6 in task.stream.key else draws(task, 1)

    before = run(study(seldom(make(1))), tmp_path).table
    after = run(study(seldom(make(5))), tmp_path).table
    assert after.equals(run(study(seldom(make(5)))).table) and not after.equals(before)


def test_two_scenarios_that_differ_only_in_a_function_keep_their_results_apart(tmp_path, computed):
    cases = [{"name": f"width {width}", "methods": {"mine": by_closure(width)}} for width in (1, 5)]
    both = tanks(targets="new", n_datasets=4, scenarios=cases)
    widths = run(both, tmp_path).table["mean_width"]
    assert widths[1] == pytest.approx(5 * widths[0])
    computed.clear()
    assert run(both, tmp_path).table["mean_width"].equals(widths) and not computed


def test_a_method_that_counts_its_calls_resumes_after_a_spot_check(tmp_path):
    calls = []

    def counting(task):
        calls.append(task.model.y.sum())
        return draws(task, 1)

    run(study(counting, 20), tmp_path)
    run(study(counting, 25), tmp_path)
    assert len(calls) == 25 + 2


def test_a_change_that_alters_no_result_resumes(tmp_path):
    def stopping(at):
        def method(task):
            if at in task.stream.key:
                raise KeyboardInterrupt
            return draws(task, 1)

        return method

    with pytest.raises(KeyboardInterrupt):
        run(study(stopping(5)), tmp_path)
    assert run(study(stopping(-1)), tmp_path).complete


def test_a_method_with_random_numbers_of_its_own_is_judged_by_its_variables(tmp_path, computed):
    seeds = itertools.count()

    def unrepeatable(width):
        return lambda task: np.random.default_rng(next(seeds)).normal(task.estimate, width, (59, 9))

    run(study(unrepeatable(1), 4), tmp_path)
    assert run(study(unrepeatable(1)), tmp_path).complete
    assert len(computed) == len(set(computed)) == 3 * 8
    assert run(study(unrepeatable(5)), tmp_path).table["mean_width"][1] > 15


@pytest.mark.parametrize("redraw", [False, True])
def test_files_edited_during_a_run_are_not_used(tmp_path, monkeypatch, redraw):
    table, text = tmp_path / "rows.csv", "tank,n\n1,10\n2,20\n3,30\n4,10\n"
    table.write_text(text)
    design = {"clusters": {"tank": 4}, "columns": {"n": 10}, "redraw": True} if redraw else {"table": table}
    settings = {"design": design, "targets": {"newdata": table}, "grid": {"truth.sd": [0.5, 1]}}
    edited = tanks(methods="plugin", **settings)
    expected, run_batch = run(edited, n_datasets=3).table, schedule.run_batch
    monkeypatch.setattr(
        schedule, "run_batch", lambda task: table.write_text(text.replace("0\n", "00\n")) and run_batch(task)
    )
    for _ in range(2):
        assert run(edited, n_datasets=3).table.equals(expected)


def test_a_fault_in_a_file_names_the_users_file(tmp_path):
    (tmp_path / "rows.csv").write_text("tank,size\n1,10\n2,20\n")
    with pytest.raises(bc.BootcoverError, match=f"{tmp_path}/rows.csv has no column 'n'"):
        run(tanks(design={"table": tmp_path / "rows.csv"}))


def test_each_runs_library_versions_are_kept(tmp_path, monkeypatch):
    first = run(tanks(n_datasets=1), tmp_path).manifest["versions"]
    monkeypatch.setattr(manifest, "version", lambda name: "99.1" if name == "numpy" else first[name])
    for n_datasets in (2, 3):
        run(tanks(n_datasets=n_datasets), tmp_path)
    monkeypatch.undo()
    run(tanks(n_datasets=4), tmp_path)
    stored = json.loads((tmp_path / "manifest.json").read_text())
    assert (stored["versions"], stored["later_versions"]) == (first, [{"numpy": "99.1"}])
    assert "numpy 99.1" in bc.write_report(load_result(tmp_path)).read_text()


def test_without_flock_a_run_is_refused_and_leaves_nothing_that_blocks_the_next(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    with monkeypatch.context() as patch, pytest.raises(bc.BootcoverError, match="has flock"):
        patch.setattr(fcntl, "flock", flock)
        run(tanks(n_datasets=1), tmp_path)
    assert run(tanks(n_datasets=1), tmp_path).complete


@pytest.mark.parametrize("what", ["data", "true value"])
def test_a_truth_that_changes_in_one_late_data_set_is_another_study(tmp_path, what):
    def truth_with(shift):
        def truth(rng):
            y = rng.normal(size=6)
            late = shift * (y[0] == firsts[5])
            return pd.DataFrame({"y": y + late * (what == "data")}), {"intercept": late * (what != "data")}

        settings = {"fit": {"formula": "y ~ 1"}, "targets": {"parameter": "intercept"}, "methods": "wald"}
        return bc.Study(seed=1, n_datasets=6, truth=truth, **settings)

    firsts = np.zeros(6)
    firsts[5] = replay(truth_with(0), 5).table["y"][0]
    run(truth_with(0), tmp_path)
    before = contents(tmp_path)
    with pytest.raises(bc.BootcoverError, match="its truth no longer gives data set 5"):
        run(truth_with(1), tmp_path)
    assert contents(tmp_path) == before and run(truth_with(0), tmp_path).complete
