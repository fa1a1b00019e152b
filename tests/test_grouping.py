import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bootcover.grouping import distinct_rows

CODES, FAR_APART = st.integers(-2, 3), st.sampled_from([-(2**63), 0, 7, 2**63 - 1])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(CODES, FAR_APART, st.sampled_from([-1.5, 0.0, -0.0, 2.0]))))
def test_rows_are_numbered_as_python_sorts_them(rows):
    columns = [np.array([row[k] for row in rows], dtype) for k, dtype in enumerate((int, int, float))]
    number, first = distinct_rows(*columns)
    distinct = sorted(set(rows))
    assert number.tolist() == [distinct.index(row) for row in rows]
    assert first.tolist() == [rows.index(row) for row in distinct]
