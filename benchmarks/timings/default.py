"""The default method's whole job, against one glmmTMB fit of the true model."""

import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

import bootcover as bc
from timings.measure import print_table, seconds
from timings.synthetic import drifting_panel
from timings.workloads import Bench

PLAIN = "y ~ x + (1 | g)"
TYPED_OUT = PLAIN + " + (1 | year) + ar1(0 + factor(year) | g) + (1 | row)"
_MOST_FOR_PEER = 1000  # clusters


def _whole_job(history: pd.DataFrame, next_year: pd.DataFrame, formula: str) -> None:
    model = bc.fit(formula, history, family="poisson")
    totals = bc.predict(model, next_year, by="g", n_boot=1999, seed=1, n_jobs=1)
    totals.intervals(), totals.aggregate().intervals()


def _split(clusters: int, periods: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = drifting_panel(clusters, periods + 1).reset_index(names="row")
    return table[table["year"] < periods], table[table["year"] == periods]


def _glmmtmb_seconds(bench: Bench, history: pd.DataFrame) -> float | None:
    with tempfile.TemporaryDirectory() as folder:
        history.to_csv(path := Path(folder, "panel.csv"), index=False)
        output = bench.run_r(Path(__file__).with_name("panel.R"), path)
    return float(output) if output else None


def whole_job(bench: Bench) -> None:
    _whole_job(*_split(10, 5), PLAIN)  # loads the kernels
    rows = []
    for clusters, periods in ((30, 6), (100, 10), (30, 40), (1000, 10), (10_000, 10)):
        history, next_year = _split(clusters, periods)
        plain = seconds(partial(_whole_job, history, next_year, PLAIN))
        rows.append({"clusters": clusters, "periods": periods, "bootcover": plain})
        if clusters <= _MOST_FOR_PEER:
            peer = _glmmtmb_seconds(bench, history)
            typed_out = seconds(partial(_whole_job, history, next_year, TYPED_OUT))
            rows[-1] |= {"one glmmTMB fit": peer, "ratio": peer and plain / peer}
            rows[-1] |= {"true model typed out": typed_out, "its ratio": peer and typed_out / peer}
    print_table("CPU seconds to fit, predict with 1,999 draws and aggregate, on one thread.", rows)
