"""Runs each section, keeps each cell's outcomes in a file, and gives the tables of the manual."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

import bootcover as bc
from bootcover.blas import one_blas_thread
from bootcover.files import write_atomically
from league_inference import competitors, measuring, peer, simultaneous, zeros
from league_inference.cells import COMPETITOR_CELLS, SCHEME_CELLS, SD, TRUE_CELLS, Cell

FEW_CLUSTERS = [cell for cell in TRUE_CELLS if cell.name in ("Gaussian, 6", "Poisson, 6", "0/1, 6")]
LME4 = [  # the cell, their method, ours, and the data sets
    (FEW_CLUSTERS[0], "Wald", "wald", 400),
    (FEW_CLUSTERS[0], "profile", "profile", 100),
    (FEW_CLUSTERS[0], "boot", "percentile", 50),
    (FEW_CLUSTERS[1], "Wald", "wald", 200),
    (FEW_CLUSTERS[1], "profile", "profile", 30),
]
TIMED = [Cell("gaussian", 6), Cell("gaussian", 30), Cell("poisson", 30), Cell("binomial", 12)]


@dataclass(frozen=True)
class Runner:
    out: Path
    pattern: re.Pattern[str]  # of the cells' names
    datasets: int | None  # in place of each section's own
    fresh: bool

    def outcomes(
        self, name: str, measure: Callable[..., Iterable[tuple]], cells: Iterable[Cell], count: int
    ) -> pd.DataFrame:
        count, parts = self.datasets or count, []
        columns = ["dataset", "subject", "method", "outcome"]
        for cell in (cell for cell in cells if self.pattern.search(cell.name)):
            path = self.out / name / re.sub(r"[^\w.]+", "-", f"{cell.name} {count}.csv")
            if self.fresh or not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                with one_blas_thread(), warnings.catch_warnings(action="ignore"):
                    rows = pd.DataFrame(measure(cell, count), columns=columns).astype({"outcome": float})
                write_atomically(path, rows.to_csv(index=False))
            parts.append(pd.read_csv(path).assign(cell=cell.name))
        return pd.concat(parts) if parts else pd.DataFrame(columns=[*columns, "cell"])


def markdown(table: pd.DataFrame) -> str:
    lines = [table.columns, ["---", *["--:"] * (table.shape[1] - 1)], *table.fillna("").to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def rates(title: str, rows: pd.DataFrame, columns: list[str]) -> str:
    """Percentages, a row per cell, and their largest Monte Carlo error."""
    refused, rows = (rows[rows["subject"].eq("refused") == flag] for flag in (True, False))
    if rows.empty:
        return f"{title}: no cell."
    label = rows[columns].astype(str).agg(": ".join, axis=1).str.replace(SD, "sd")
    groups = (100 * rows["outcome"]).groupby([rows["cell"], label], sort=False)
    table = (
        groups.mean().map("{:.1f}".format).unstack().reindex(rows["cell"].unique())[sorted(label.unique())]
    )
    notes = f"Monte Carlo errors are at most {groups.sem().max():.1f}. Data sets refused: {len(refused)}."
    return f"{title}\n\n{markdown(table.reset_index())}\n\n{notes}"


def confint(runner: Runner) -> Iterator[str]:
    rows = runner.outcomes("confint", measuring.default_intervals, TRUE_CELLS, 6000)
    yield rates("Coverage (%) of the default 95% interval", rows, ["subject"])
    rows = runner.outcomes("confint-methods", measuring.every_method, [*FEW_CLUSTERS, TRUE_CELLS[3]], 400)
    for subject in ("w", SD):
        yield rates(
            f"Every method, for {subject}", rows[rows["subject"].isin([subject, "refused"])], ["method"]
        )


def tests(runner: Runner) -> Iterator[str]:
    rows = runner.outcomes("tests", measuring.tests, TRUE_CELLS, 4000)
    yield rates("Size (%) of 5% tests", rows, ["subject", "method"])


def beside_default(title: str, rows: pd.DataFrame, default: str) -> str:
    """Each method's mean over the default's, with the Monte Carlo error of that ratio."""
    values = rows.pivot_table("outcome", ["cell", "dataset"], "method", sort=False)
    means, own = values.groupby("cell", sort=False).mean(), values.pop(default)
    ratios = means[values.columns].div(means[default], axis=0)
    ses = (values - ratios.mul(own, axis=0, level="cell")).groupby("cell").sem().div(means[default], axis=0)
    table = ratios.map("{:.3g}".format) + ses.map(" ± {:.1g}".format).loc[ratios.index]
    return f"{title}\n\n{markdown(table.reset_index())}"


def errors(rows: pd.DataFrame, nominal: float) -> str:
    wrong = tuple(cell.name for cell in COMPETITOR_CELLS if cell.departure)
    shares = rows[~rows["cell"].str.startswith(wrong)].groupby(["method", "cell"])["outcome"].mean()
    table = (100 * (shares - nominal).abs()).groupby("method").agg(["mean", "max"]).map("{:.1f}".format)
    return f"Its error in points, where the model is right\n\n{markdown(table.reset_index())}"


def small_sample(runner: Runner) -> Iterator[str]:
    rows = runner.outcomes("competitors", competitors.intervals, COMPETITOR_CELLS, 4000)
    if rows.empty:
        return
    rows["cell"] += ": " + rows["subject"].str.split().str[0]
    measures = dict(list(rows.groupby(rows["subject"].str.split().str[1])))
    yield rates("Coverage (%) of 95% intervals", measures["covers"], ["method"])
    yield errors(measures["covers"], measuring.LEVEL)
    widths = measures["width"].pivot_table("outcome", "cell", "method", "median", sort=False)
    ratios = widths.div(widths.pop("adjusted"), axis=0).map("{:.2f}".format)
    yield f"Median width, over the default's\n\n{markdown(ratios.reset_index())}"
    yield beside_default("Mean interval score, over the default's", measures["score"], "adjusted")
    rows = runner.outcomes("competitors-tests", competitors.tests, COMPETITOR_CELLS, 4000)
    size, power = (rows[rows["subject"] == subject] for subject in ("size", "power"))
    yield rates("Size (%) of 5% tests of w", size, ["method"])
    yield errors(size, measuring.ALPHA)
    yield rates("Their power (%)", power, ["method"])


def schemes(runner: Runner) -> Iterator[str]:
    rows = runner.outcomes("schemes", measuring.schemes, SCHEME_CELLS, 500)
    for subject in ("w", "x", SD):
        yield rates(
            f"Coverage (%) under each scheme, for {subject}", rows[rows["subject"] == subject], ["method"]
        )
    lines = []
    for cell in (cell for cell in TIMED[1:3] if runner.pattern.search(cell.name)):
        model = bc.fit(cell.formula, cell.table(0), family=cell.family)
        runs = (partial(bc.bootstrap, model, scheme=scheme) for scheme in ("redraw", "cluster"))
        lines.append([cell.name, *(f"{1e6 * measuring.time_per_replicate(run):.1f} µs" for run in runs)])
    yield f"CPU time per replicate\n\n{markdown(pd.DataFrame(lines, columns=['cell', 'redraw', 'cluster']))}"


def zero_terms(runner: Runner) -> Iterator[str]:
    rows = runner.outcomes("zeros", zeros.limits, zeros.CELLS, 200)
    yield rates("Coverage (%) of the zeros' parameters", rows, ["subject", "method"])


def joint(runner: Runner) -> Iterator[str]:
    for periods, sizes, count in ((False, (6, 12, 30), 100), (True, (6, 30), 20)):
        cells = [Cell(family, size) for family, size in product(simultaneous.FAMILIES, sizes)]
        name = "simultaneous" + "-periods" * periods
        rows = runner.outcomes(name, partial(simultaneous.coverage, periods=periods), cells, count)
        title = f"Joint coverage (%), {'with' if periods else 'without'} periods"
        rows["cell"] = rows["cell"].str.replace("0/1", "binomial")  # here a row has 30 trials
        yield rates(title, rows, ["method", "subject"])


def lme4(runner: Runner) -> Iterator[str]:
    lines = []
    for cell, theirs, ours, count in (each for each in LME4 if runner.pattern.search(each[0].name)):
        found = runner.outcomes(f"lme4-{theirs}", partial(peer.intervals, theirs), [cell], count)
        own = runner.outcomes("confint-methods", measuring.every_method, [cell], 400)
        for subject, group in found.groupby("subject"):
            given = group.dropna()
            same = own[own["dataset"].isin(given["dataset"]) & own["subject"].eq(subject)]
            held = same.groupby("method")["outcome"].mean()
            shares = (f"{100 * each:.1f}" for each in (given["outcome"].mean(), held[ours], held["adjusted"]))
            lines.append(
                [cell.name, theirs, subject.replace(SD, "sd"), f"{len(given)} of {len(group)}", *shares]
            )
    columns = ["cell", "method", "for", "data sets with an interval", "lme4", "ours, likewise", "our default"]
    yield f"Coverage (%) beside lme4's\n\n{markdown(pd.DataFrame(lines, columns=columns))}"
    lines = []
    for cell in (cell for cell in TIMED if runner.pattern.search(cell.name)):
        ours, theirs = peer.seconds_per_replicate(cell)
        lines.append([cell.name, f"{1e6 * ours:.1f} µs", f"{1e3 * theirs:.1f} ms", f"{theirs / ours:,.0f}"])
    table = pd.DataFrame(lines, columns=["cell", "compare", "lme4", "ratio"])
    yield f"CPU time per replicate of a test\n\n{markdown(table)}"


SECTIONS = {
    "confint": confint,
    "tests": tests,
    "competitors": small_sample,
    "schemes": schemes,
    "zeros": zero_terms,
    "simultaneous": joint,
    "lme4": lme4,
}
