"""A study grown in steps computes each thing once, and has the same bytes as one run whole."""

import os

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from study_samples import run, tables, tanks

from bootcover.studies import load_result
from bootcover.studies.results import checkpoints, per_dataset
from bootcover.studies.results.cells import Cell
from bootcover.studies.running import experiment, schedule

SD = {"parameter": "sd((Intercept) | tank)"}
NULL = "cbind(y, n - y) ~ 1"
# So many rows that its replicates come in smaller blocks than the other targets'.
MANY = {"name": "many", "newdata": pd.DataFrame({"tank": range(1, 1501), "n": 2}), "by": []}


def jittered(task):
    return lambda level: (task.estimate - task.rng.random() - level, task.estimate + task.rng.random())


WHOLE = {
    "n_datasets": 7,
    "n_truth": 5,
    "methods": ["plugin", "pivot", "oracle", "wald", "bca", {"mine": jittered}],
    "levels": [0.8, 0.9],
    "targets": ["existing", {"parameter": "intercept"}, MANY, "new", SD],
    "tests": NULL,
    "alpha": [0.05, 0.1],
}
STEPS = [
    {"n_datasets": 3, "methods": "pivot", "levels": 0.9, "targets": "new", "tests": None, "alpha": None},
    {"n_datasets": 5, "methods": [{"mine": jittered}, "chisq"], "levels": 0.9, "targets": [SD, "new"]},
    {"methods": ["bca", "oracle", "redraw"], "levels": 0.8, "targets": [MANY, SD], "alpha": 0.1},
    {},
]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return tables(run(tanks(**WHOLE), tmp_path_factory.mktemp("whole")).folder)


def test_each_step_computes_only_what_is_missing(tmp_path, whole, computed):
    for step in STEPS:
        result = run(tanks(**(WHOLE | step)), tmp_path)
    assert tables(tmp_path) == whole
    assert len(computed) == len(set(computed))
    assert "No longer in the study: the method 'redraw'." in result.notes[-1]
    assert result.differences.query("method == 'pivot' and other == 'mine'")["n_datasets"].tolist() == [7] * 6

    computed.clear()
    for number, step in enumerate(STEPS[:2]):  # back again, to what a fresh folder would hold
        run(tanks(**(WHOLE | step)), tmp_path)
        assert not computed
        assert tables(tmp_path) == tables(run(tanks(**(WHOLE | step)), tmp_path / str(number)).folder)
        computed.clear()


def test_steps_in_shards_that_are_stopped_part_way(tmp_path, whole, monkeypatch):
    run_batch, left = schedule.run_batch, iter([True, False, True, True, False])

    def stopping(batch):
        if not next(left, True):
            raise KeyboardInterrupt
        return run_batch(batch)

    monkeypatch.setattr(schedule, "run_batch", stopping)
    for step, shard in zip(STEPS, ["1/1", "2/2", "1/3", "3/3"], strict=True):
        try:
            run(tanks(**(WHOLE | step)), tmp_path, shard=shard)
        except KeyboardInterrupt:
            assert not load_result(tmp_path).complete
    assert next(left, None) is None
    assert "shards, of 3: 1, 2." in str(load_result(tmp_path))
    for shard in ("2/3", "1/3"):
        run(tanks(**WHOLE), tmp_path, shard=shard)
    assert tables(tmp_path) == whole


def test_no_result_depends_on_how_data_sets_are_grouped_or_read(tmp_path, whole, monkeypatch):
    monkeypatch.setattr(experiment, "_MOST_TOGETHER", 1)
    monkeypatch.setattr(schedule, "BATCH_SECONDS", (1e-9, 1e-9))
    monkeypatch.setattr(checkpoints, "ROWS_AT_ONCE", 1)
    assert tables(run(tanks(**WHOLE), tmp_path).folder) == whole
    monkeypatch.setattr(per_dataset, "_ROW_GROUP", 16)
    before = load_result(tmp_path).datasets()
    load_result(tmp_path).write_tables()
    assert pd.read_parquet(tmp_path / "datasets.parquet").equals(before)


def test_a_changed_target_is_run_afresh_and_a_renamed_method_is_not(tmp_path, computed):
    run(tanks(n_datasets=2, methods="plugin", targets={"name": "t", "target": "new"}), tmp_path)
    computed.clear()
    run(tanks(n_datasets=2, methods={"theirs": "plugin"}, targets={"name": "t", "target": "new"}), tmp_path)
    assert not computed and load_result(tmp_path).table["method"].tolist() == ["theirs"]
    changed = tanks(n_datasets=2, methods="plugin", targets={"name": "t", "target": "existing"})
    assert run(changed, tmp_path).table.equals(run(changed).table)
    assert "Changed since an earlier run: the target 't'." in str(load_result(tmp_path))


def test_a_dry_run_plans_only_what_the_folder_lacks(tmp_path):
    run(tanks(n_datasets=3, methods="pivot"), tmp_path)
    before = sorted(tmp_path.rglob("*"))
    plan = run(tanks(n_datasets=5, methods=["pivot", "plugin"]), tmp_path, dry_run=True)
    assert plan.table.loc[0, ["n_left", "n_refits"]].tolist() == [5, 2 * 59]
    assert "its seed is 5" in str(run(tanks(seed=6), tmp_path, dry_run=True))
    assert sorted(tmp_path.rglob("*")) == before


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 12), st.integers(1, 6), st.sets(st.sampled_from("abc"), min_size=1)))
)
def test_the_missing_work_is_exactly_what_no_checkpoint_holds(files):
    stored = [checkpoints.Checkpoint(None, range(a, a + n), tuple(sorted(keys))) for a, n, keys in files]
    stored.sort(key=lambda each: each.datasets.start)
    work = checkpoints.missing_work(stored, range(2, 11), [Cell("", "", "", None, key) for key in "ab"])
    found = [(index, cell.key) for datasets, cells in work for index in datasets for cell in cells]
    held = {(index, key) for each in stored for index in each.datasets for key in each.keys}
    assert found == [(index, key) for index in range(2, 11) for key in "ab" if (index, key) not in held]


def test_a_report_from_before_a_change_is_pointed_out(tmp_path):
    run(tanks(n_datasets=1, methods="plugin"), tmp_path)
    (tmp_path / "report.html").touch()
    for name, time in (("manifest.json", 1), ("report.html", 2)):
        os.utime(tmp_path / name, (time, time))
    assert "predate" not in str(run(tanks(n_datasets=1, methods="plugin"), tmp_path))
    assert "predate" in str(run(tanks(n_datasets=2, methods="plugin"), tmp_path))
