"""Settings shared by all tests."""

import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from bootcover.blas import one_blas_thread

os.environ["BOOTCOVER_NO_PROGRESS"] = "1"  # or standard error would depend on the machine's speed
# OpenBLAS's idle threads would spin for 2^28 cycles after each call, on the cores that other tests need.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
pytest.register_assert_rewrite("support")

# The same examples on every run, and no deadline, because the first example compiles the kernels.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# The libraries, the compiler and the tests themselves are millions of objects that live to the end, and at
# its usual pace the garbage collector would go through them all again and again.
gc.set_threshold(50_000, 10, 20)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture
def dense_references():
    """For tests with much linear algebra of their own, whose threads would wait for the other worker's core.

    Other tests keep all the threads, so that they notice where the package fails to hold them to one.
    """
    with one_blas_thread():
        yield
