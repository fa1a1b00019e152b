from threadpoolctl import threadpool_info, threadpool_limits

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
