"""The commands that ask whether a model's intervals hold on its own data."""

from typing import Any

import click

import bootcover as bc
from bootcover.cli import options
from bootcover.cli.output import origin, save, show_breakdown
from bootcover.errors import BootcoverError

Options = dict[str, Any]

_by = click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="The clusters; may be repeated.  [default: the first grouping factor not nested in another]",
)
_n_boot = click.option("--n-boot", default=999, help="Bootstrap replicates.")


def _table(name: str, holds: str) -> options.Decorator:
    return click.option(name, type=options.OUTPUT, metavar="FILE", help=f"Write {holds} here.")


def _read_folds(ctx: click.Context, option: click.Parameter, given: str | None) -> int | str | None:
    return int(given) if given is not None and given.isdecimal() else given


def _each_model(fitting: Options) -> list[Options]:
    """One formula or one family serves every model; several of both are paired in order."""
    formulas, families = fitting["formula"], fitting["family"]
    if not formulas:
        return [fitting]
    count = max(len(formulas), len(families))
    if {len(formulas), len(families)} - {1, count}:
        raise BootcoverError("Give one --family, or one for each --formula.")
    return [
        fitting | {"formula": formulas[place % len(formulas)], "family": families[place % len(families)]}
        for place in range(count)
    ]


@click.command(cls=options.Command)
@options.fitting_several
@click.option(
    "--holdout",
    metavar="NAME",
    help="clusters, rows, periods or none.  [default: periods if there are four or more, or else clusters]",
)
@_by
@click.option(
    "--folds",
    callback=_read_folds,
    metavar="COUNT",
    help="A number, or 'each' for one at a time.  [default: 10]",
)
@click.option(
    "--last",
    type=int,
    help="How many periods to predict, each from those before.  [default: 1; up to 4 without --holdout]",
)
@click.option(
    "--method", multiple=True, default=["robust"], metavar="NAME", help="As for predict; may be repeated."
)
@options.level
@options.breakdown
@_n_boot
@options.seed
@options.n_jobs
@options.out
@options.groups
@_table("--intervals", "each held-out total and its interval")
@_table("--failures", "the totals that could not be scored")
@_table("--grand", "the coverage of the grand totals")
@_table("--grand-intervals", "each grand total and its interval")
@_table("--comparison", "each model's and method's score on the same totals")
@options.plot
@click.option(
    "--kind",
    type=click.Choice(["intervals", "coverage", "grand", "scores"]),
    default="intervals",
    help="Of --plot.",
)
@options.reading
def validate(
    fitting: Options,
    reading: Options,
    by: tuple[str, ...],
    out: str | None,
    groups: str | None,
    intervals: str | None,
    failures: str | None,
    grand: str | None,
    grand_intervals: str | None,
    comparison: str | None,
    plot: str | None,
    kind: str,
    **validating: Any,
) -> None:
    """How often intervals hold on held-out parts of the data.

    \b
    Example:
      bootcover validate fleets.csv --family poisson \\
        --formula 'claims ~ telematics + offset(log(exposure)) + (1 | fleet)' \\
        --last 3 --method robust --method pivot
    """
    models = [options.model(each, reading) for each in _each_model(fitting)]
    result = bc.validate(models, by=by or None, **validating)
    tables = {
        out: result.table,
        groups: result.breakdown,
        intervals: result.intervals,
        failures: result.failures,
        comparison: result.comparison,
    }
    if result.grand:
        tables |= {grand: result.grand.table, grand_intervals: result.grand.intervals}
    elif grand or grand_intervals:
        raise BootcoverError(
            "There are no grand totals to write: each fold has one total, or none is held out."
        )
    save(tables, plot, result, origin(*models, n_boot=validating["n_boot"], seed=result.seed), kind=kind)
    click.echo(result)
    if validating["breakdown"] and groups is None:
        show_breakdown(result.breakdown)


@click.command(cls=options.Command)
@options.fitting
@_by
@click.option(
    "--covariates", multiple=True, metavar="COLUMN", help="Try this as an omitted slope; may be repeated."
)
@_n_boot
@options.seed
@options.n_jobs
@options.out
@_table("--totals", "each cluster's total against its replicates")
@_table("--clustering", "the intraclass correlations and design effects")
@_table("--credibility", "each cluster's credibility weight")
@_table("--standard-errors", "the three standard errors of each coefficient")
@options.plot
@click.option("--kind", type=click.Choice(["checks", "clustering"]), default="checks", help="Of --plot.")
@options.reading
def check(
    fitting: Options,
    reading: Options,
    by: tuple[str, ...],
    out: str | None,
    plot: str | None,
    kind: str,
    **checking: Any,
) -> None:
    """Predictive checks of a model, and what clustering costs.

    \b
    Example:
      bootcover check fleets.csv --family poisson \\
        --formula 'claims ~ telematics + offset(log(exposure)) + (1 | fleet)'
    """
    paths = {name: checking.pop(name) for name in ("totals", "clustering", "credibility", "standard_errors")}
    result = bc.check(options.model(fitting, reading), by=by or None, **checking)
    tables = {path: getattr(result, name) for name, path in paths.items()}
    made = origin(result.model, n_boot=checking["n_boot"], seed=result.seed)
    save({out: result.table, **tables}, plot, result, made, kind=kind)
    click.echo(result)
