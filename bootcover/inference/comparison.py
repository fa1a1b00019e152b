"""Comparing models of one response: AIC, and likelihood-ratio tests by chi-square and by the bootstrap."""

from dataclasses import dataclass, field
from html import escape

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bootcover.arrays import Floats, are_equal
from bootcover.blas import one_blas_thread
from bootcover.errors import BootcoverError
from bootcover.inference.nesting import why_not_nested
from bootcover.limits import require_memory
from bootcover.model.fitted import Model, require_model
from bootcover.model.multistart import fit_cold
from bootcover.model.search import Estimate
from bootcover.resampling.blocks import Block, Tally, require_count, split_replicates
from bootcover.resampling.streams import Stream, resolve_seed
from bootcover.resampling.workers import map_threads, resolve_jobs

_TIED = 1e-5  # of the statistic: the fits are no more exact than this
_FAR = 10.0  # a statistic beyond which the larger model's estimate is a poor start for the null's replicates
_TESTED = ("statistic", "df", "p_chisq", "p_bootstrap", "p_bootstrap_se")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`null_statistics` has a column for each tested row of `table`, and NaN where a refit failed."""

    table: pd.DataFrame
    models: tuple[Model, ...]  # as compared: refitted, where their likelihoods were not alike
    null_statistics: pd.DataFrame
    seed: int
    notes: list[str] = field(default_factory=list)

    def _parts(self) -> tuple[str, pd.DataFrame, str]:
        legend = "\n".join(f"{row}: {name}" for row, name in self.table["model"].items())
        formats = {"loglik": ".3f", "aic": ".2f", "statistic": ".3f", "df": ".0f"}
        shown = self.table.drop(columns="model").astype(float)
        shown = shown.apply(lambda column: column.map(f"{{:{formats.get(column.name, '.4g')}}}".format))
        drawn = [f"{len(self.null_statistics):,} replicates of each smaller model, seed {self.seed}."]
        return (
            legend,
            shown.replace("nan", ""),
            "\n".join(drawn * bool(self.null_statistics.size) + self.notes),
        )

    def __repr__(self) -> str:
        legend, table, notes = self._parts()
        return f"{legend}\n\n{table.to_string()}\n\n{notes}".rstrip()

    def _repr_html_(self) -> str:
        legend, table, notes = self._parts()
        return f"<pre>{escape(legend)}</pre>{table.to_html()}<pre>{escape(notes)}</pre>"


def compare(
    *models: Model, n_boot: int = 1999, seed: int | None = None, n_jobs: int | None = None
) -> Comparison:
    """A row per model. Each is tested against the one before it, where that is nested in it.

    The bootstrap's p-value is the share of the smaller model's replicates with as large a likelihood ratio.
    """
    for model in models:
        require_model(model)
    if len(models) < 2:
        raise BootcoverError("compare needs two models or more, from the smallest to the largest.")
    require_count("n_boot", n_boot)
    require_memory(32 * n_boot * len(models), f"{n_boot:,} replicates")
    seed, jobs = resolve_seed(seed), resolve_jobs(n_jobs)
    _require_same_data(models)
    rows, draws = [], {}
    with one_blas_thread():
        models, notes = _alike(models)
        for row, model in enumerate(models):
            rows.append({"model": _name(model), "parameters": len(model.params)})
            rows[row] |= {"loglik": model.loglik, "aic": model.aic}
            if not row:
                continue
            if reason := _why_untested(models, row):
                notes.append(reason)
                continue
            draws[row], tally = _null_statistics(
                models[row - 1], model, n_boot, Stream(seed).child(row), jobs
            )
            rows[row] |= _test(models[row - 1], model, draws[row])
            notes += [f"Model {row}: {note}" for note in tally.notes]
            if model.loglik < models[row - 1].loglik - 1e-3:
                notes.append(f"Model {row} stopped below the peak of model {row - 1}, which is nested in it.")
    table = pd.DataFrame(rows).reindex(columns=[*rows[0], *_TESTED])
    return Comparison(table, models, pd.DataFrame(draws), seed, notes)


def _name(model: Model) -> str:
    options = (f"{name} {value}" for name, value in model.design.options.items() if value and name != "time")
    return ", ".join([model.design.formula, f"{model.family.name} ({model.family.link})", *options])


def _require_same_data(models: tuple[Model, ...]) -> None:
    first = models[0]
    for row, model in enumerate(models):
        pair = f"Models 0 and {row}"
        if len(model.y) != len(first.y):
            raise BootcoverError(
                f"{pair} were fitted to {len(first.y):,} and {len(model.y):,} rows. If one left out rows "
                "with missing values, drop those rows and fit both again."
            )
        if not np.array_equal(model.y, first.y):
            raise BootcoverError(
                f"{pair} have different responses, or their rows in another order, so their likelihoods "
                'cannot be compared. For log(y) against y, fit y with family="lognormal".'
            )
        both_have_trials = model.family.has_trials and first.family.has_trials
        if both_have_trials and not np.array_equal(model.design.rows.trials, first.design.rows.trials):
            raise BootcoverError(f"{pair} have different trials, so their likelihoods cannot be compared.")
        zeros_differ = model.family.has_zeros != first.family.has_zeros and not first.y.all()
        if model.family.is_discrete != first.family.is_discrete or zeros_differ:
            raise BootcoverError(
                f"{pair} cannot be compared by likelihood: one has chances where the other has densities. "
                "Compare their predictions with `validate`."
            )


def _alike(models: tuple[Model, ...]) -> tuple[tuple[Model, ...], list[str]]:
    """The models under one criterion, and what had to change for that."""
    first, notes = models[0].design.rows, []
    reml = all(
        model.reml
        and model.family == models[0].family
        and are_equal(model.design.rows.x, first.x)
        and np.array_equal(model.design.rows.offset, first.offset)
        for model in models
    )
    if reml:
        notes.append("The fixed effects are the same, so the likelihoods are the restricted ones (REML).")
    elif any(model.reml for model in models):
        notes.append("REML fits are refitted by maximum likelihood, as their likelihoods are not comparable.")
    mixed = len({m.quadrature for m in models if m.design.terms and not m.problem.is_profiled}) > 1
    if mixed:
        notes.append("The fits' quadrature differs, so all are compared by the Laplace approximation.")

    def refitted(model: Model) -> Model:
        quadrature = 1 if mixed else model.quadrature
        if (model.reml, model.quadrature) == (reml, quadrature):
            return model
        return model.fitter.estimating(reml=reml, quadrature=quadrature).fit(model.y)

    return tuple(map(refitted, models)), notes


def _why_untested(models: tuple[Model, ...], row: int) -> str | None:
    before, model = models[row - 1], models[row]
    part, reverse = why_not_nested(before, model), why_not_nested(model, before)
    if part is None and len(model.params) > len(before.params):
        return None
    if part is None:
        return f"Model {row} has no more parameters than model {row - 1}, so there is no test."
    if reverse is None:
        return f"Model {row} is nested in model {row - 1}. For a test, give the smaller one first."
    return (
        f"Model {row - 1} is not nested in model {row} (its {part}), so there is no test. Compare their AIC."
    )


def _test(null: Model, larger: Model, draws: Floats) -> dict[str, float]:
    statistic, df = 2 * (larger.loglik - null.loglik), len(larger.params) - len(null.params)
    statistic, draws = statistic * (statistic > _TIED), draws[~np.isnan(draws)]
    p = (1 + np.sum(draws >= statistic - _TIED)) / (1 + len(draws))
    values = abs(statistic), df, chdtrc(df, statistic), p, np.sqrt(p * (1 - p) / len(draws))
    return dict(zip(_TESTED, values, strict=True))


def _null_statistics(
    null: Model, larger: Model, n_boot: int, stream: Stream, jobs: int
) -> tuple[Floats, Tally]:
    parent = larger.estimate
    if 2 * (larger.loglik - null.loglik) > _FAR:
        y = Block(null, slice(0, 1), stream.child("start")).simulate("redraw")[1][0]
        if not (start := fit_cold(larger.problem, y, penalised=False)).failure[0]:
            parent = Estimate.alone(larger.problem, y, start.state, penalised=False)

    def run(block: slice) -> tuple[Floats, Tally]:
        y = Block(null, block, stream).simulate("redraw")[1]
        small, large = null.estimate.refit(y), parent.refit(y)
        # The larger model can do all that the null can, so a lower peak is not its highest.
        for k in np.flatnonzero((large.loglik < small.loglik - 1e-3) & (large.unbounded == 0)).tolist():
            cold = fit_cold(larger.problem, y[k], penalised=False)
            if not cold.failure[0] and cold.loglik[0] > large.loglik[k]:
                large[[k]] = cold
        large.failure[:] = np.maximum(large.failure, small.failure)
        large.unbounded[large.failure > 0] = 0
        statistics = np.maximum(2 * (large.loglik - small.loglik), 0)
        return np.where(large.failure > 0, np.nan, statistics), Tally.of(larger, large)

    blocks = split_replicates(n_boot, len(null.y))
    statistics, tallies = zip(*map_threads(run, blocks, n_jobs=jobs, progress="Testing"), strict=True)
    tally = sum(tallies, Tally())
    tally.require_few_failures()
    return np.concatenate(statistics), tally
