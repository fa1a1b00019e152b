import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import bootcover as bc
from bootcover.blas import one_blas_thread


def threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_limit_lasts_until_the_last_caller_has_left():
    with one_blas_thread():  # loads SciPy's BLAS
        pass
    with threadpool_limits(2):
        before = threads()
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)  # as a caller on another thread might
            assert threads() == {1}
        assert threads() == before


def test_a_method_of_prediction_has_one_thread():
    model, seen = bc.fit("mass ~ length + (1 | site)", bc.example("salamanders")), set()

    def method(task):
        seen.update(threads())
        return np.zeros((task.n_boot, task.targets.n_units))

    with threadpool_limits(2):
        bc.predict(model, by="site", method=method, n_boot=39, seed=1)
    assert seen == {1}
