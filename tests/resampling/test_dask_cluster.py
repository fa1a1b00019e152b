"""Work on a Dask cluster of this machine's own processes, and each way in which that can go wrong."""

import os
import signal
import sys
import threading
import time
import types
from contextlib import nullcontext

import pandas as pd
import pytest

import bootcover as bc
from bootcover.errors import BootcoverError
from bootcover.resampling import dask_cluster
from bootcover.resampling.workers import map_processes

distributed = pytest.importorskip("distributed")


def local_cluster(n_workers=1, **options):
    options |= {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    return distributed.LocalCluster(n_workers=n_workers, threads_per_worker=1, protocol="tcp", **options)


def mapped(function, items, on):
    return map_processes(function, items, n_jobs=1, scheduler=on.scheduler_address)


@pytest.fixture(scope="module")
def one_worker():
    with local_cluster(scheduler_kwargs={"allowed_failures": 1}) as running:
        yield running


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(dask_cluster, "POLL_SECONDS", 0.05)


def test_one_worker_thread_does_all_the_work(one_worker):
    items, processes = zip(*mapped(lambda item: (item, os.getpid()), range(7), one_worker), strict=True)
    assert sorted(items) == list(range(7))
    assert os.getpid() not in processes


def run(scheduler):
    return bc.run_study("tanks", n_datasets=3, n_boot=49, n_jobs=1, scheduler=scheduler, progress=False).table


@pytest.mark.parametrize("processes", [True, False])
def test_a_study_takes_a_client_or_a_cluster_and_leaves_it_open(one_worker, processes):
    with (
        nullcontext(one_worker) if processes else local_cluster(processes=False) as cluster,
        distributed.Client(cluster) as client,
    ):
        for scheduler in (client, cluster):
            with distributed.get_task_stream(client) as tasks:
                pd.testing.assert_frame_equal(run(scheduler), run(None))
            assert tasks.data
        assert distributed.default_client().submit(abs, -1).result() == 1
    with pytest.raises(BootcoverError, match="Client is closed"):
        run(client)


def test_what_is_no_scheduler_is_named():
    with pytest.raises(BootcoverError, match="Dask client, a cluster or an address, not int"):
        run(8786)


def test_stopping_early_leaves_no_work_on_a_users_client(one_worker):
    with distributed.Client(one_worker) as client:
        submitted, submit = [], client.submit
        client.submit = lambda *args, **options: submitted.append(submit(*args, **options)) or submitted[-1]
        with pytest.raises(ValueError):
            list(map_processes(time.sleep, [-1, 0.5], n_jobs=1, scheduler=client))
        assert submitted[1].cancelled()


def test_the_works_own_error_comes_back_as_it_is(one_worker):
    with pytest.raises(FileNotFoundError):
        list(mapped(os.stat, ["no such file"], one_worker))


@pytest.mark.parametrize("library", ["bootcover", "numpy"])
def test_a_worker_with_another_version_is_refused(one_worker, monkeypatch, library):
    monkeypatch.setattr(f"{library}.__version__", "99.1")
    with pytest.raises(BootcoverError, match=f"worker has {library} .*, not 99.1"):
        list(mapped(abs, [1], one_worker))


def test_code_that_a_worker_lacks_is_named(one_worker, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := types.ModuleType("only_here"))
    exec("def work(item): return item", vars(module))
    with pytest.raises(BootcoverError, match=r"cannot load the work .*only_here"):
        list(mapped(module.work, [1], one_worker))


def test_work_that_keeps_killing_its_worker_stops_the_run(one_worker):
    with pytest.raises(BootcoverError, match="again and again"):
        list(mapped(lambda _: os.kill(os.getpid(), signal.SIGKILL), [1], one_worker))


def test_work_waits_for_the_first_worker_but_not_for_ever_after_the_last(monkeypatch):
    monkeypatch.setattr(dask_cluster, "QUIET_WAIT_SECONDS", 0.1)
    monkeypatch.setattr(dask_cluster, "RETURN_SECONDS", 0.3)
    with local_cluster(0, processes=False) as empty, pytest.warns(UserWarning, match="Waiting for workers"):
        threading.Timer(1, empty.scale, [1]).start()
        results = mapped(lambda _: time.sleep(0.1) or threading.get_ident(), range(100), empty)
        assert next(results) != threading.get_ident()
        empty.scale(0)
        with pytest.raises(BootcoverError, match="lost all its workers"):
            list(results)


def test_a_lost_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("bootcover.resampling.workers.CONNECT_SECONDS", 2)
    with local_cluster(processes=False) as running:
        results = mapped(time.sleep, [0.05] * 1000, running)
        next(results)
        running.close()
        with pytest.raises(BootcoverError, match=r"scheduler at .* was lost"):
            list(results)
