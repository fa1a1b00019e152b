import os
import threading
import time

import joblib
import pytest
from threadpoolctl import threadpool_info

from bootcover.errors import BootcoverError
from bootcover.resampling.workers import map_processes, map_threads, resolve_jobs


def test_default_jobs_follow_the_allocation(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert (resolve_jobs(None), resolve_jobs(-1), resolve_jobs(9)) == (4, 4, 9)
    monkeypatch.delenv("SLURM_CPUS_PER_TASK")
    assert resolve_jobs(None) == 64


@pytest.mark.parametrize("n_jobs", [0, -2, 1.5, "2", True])
def test_bad_jobs_are_refused(n_jobs):
    with pytest.raises(BootcoverError, match="n_jobs"):
        resolve_jobs(n_jobs)


def test_long_work_goes_to_threads_and_keeps_its_order():
    def work(item):
        time.sleep(0.1 if item < 2 else 0)
        return item, threading.get_ident()

    items, threads = zip(*map_threads(work, range(6), n_jobs=2), strict=True)
    assert items == tuple(range(6))
    assert threads[0] == threading.get_ident() not in threads[1:]


def test_processes_run_with_one_blas_thread():
    def work(_):
        return os.getpid(), max(pool["num_threads"] for pool in threadpool_info())

    processes, threads = zip(*map_processes(work, range(3), n_jobs=2), strict=True)
    assert os.getpid() not in processes
    assert threads == (1, 1, 1)


def test_stopping_early_is_silent(recwarn):
    results = map_processes(time.sleep, [0, 60, 60, 60], n_jobs=2)
    next(results)
    results.close()
    assert not [warning for warning in recwarn if warning.category is UserWarning]
