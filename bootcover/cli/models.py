"""The commands that fit a model and predict from it."""

from typing import TYPE_CHECKING, Any

import click

import bootcover as bc
from bootcover.cli import options
from bootcover.cli.output import notes, save, show
from bootcover.errors import BootcoverError

if TYPE_CHECKING:
    import pandas as pd

    from bootcover.intervals.prediction import Prediction

Options = dict[str, Any]


def require_one_level(levels: tuple[float, ...], plot: str | None) -> None:
    if plot is not None and len(levels) > 1:
        raise BootcoverError("--plot draws one level. Give --level once, or leave out --plot.")


def stacked(tables: dict[float, "pd.DataFrame"]) -> "pd.DataFrame":
    """One level's table as it is; several, each below the last, with a column `level`."""
    import pandas as pd

    if len(tables) == 1:
        return next(iter(tables.values()))
    return pd.concat([table.assign(level=level) for level, table in tables.items()], ignore_index=True)


@click.command(cls=options.Command)
@options.fitting
@options.out
@click.option("--effects", type=options.OUTPUT, metavar="FILE", help="Write each cluster's effects here.")
@options.reading
def fit(fitting: Options, reading: Options, out: str | None, effects: str | None) -> None:
    """Fit a mixed model and print its summary.

    --out writes the estimates, with the coefficients' standard errors.

    \b
    Example:
      bootcover fit fleets.csv --family poisson \\
        --formula 'claims ~ telematics + offset(log(exposure)) + (1 | fleet)'
    """
    model = bc.fit(**fitting, reading=reading)
    estimates = model.params.to_frame("estimate").assign(se=model.se).reset_index(names="parameter")
    save({out: estimates, effects: model.effects})
    click.echo(model)


def _draws_table(prediction: "Prediction") -> "pd.DataFrame":
    draws = prediction.draws
    if draws is None:
        raise BootcoverError(f"The method {prediction.method!r} gives no draws. Leave out --draws.")
    if prediction.targets.by is None:
        return draws.set_axis([f"row {position + 1}" for position in draws.columns], axis=1)
    ids = draws.columns.to_frame().to_numpy(object)
    names = [", ".join(map(str, unit)) for unit in ids] if prediction.targets.by else ["total"]
    return draws.set_axis(names, axis=1)


def _intervals_table(prediction: "Prediction", level: float) -> "pd.DataFrame":
    """The intervals, with all that `score` needs to read the file for what it is."""
    from bootcover.coverage.matching import KNOWN, require_free_names

    intervals, targets = prediction.intervals(level), prediction.targets
    require_free_names(targets.by or ())
    if targets.by is None:
        table = targets.rows.table
        grouping = dict.fromkeys(name for term in targets.design.terms for name in term.columns)
        ids = table[[name for name in grouping if name in table]].set_axis(intervals.index)
        ids = ids.rename(columns={name: f"data.{name}" for name in ("row", "observed", *KNOWN)})
        ids.insert(0, "row", intervals.index + 1)
        intervals = ids.join(intervals)
    if level != options.USUAL_LEVEL:
        intervals = intervals.assign(level=level)
    return intervals if targets.quantity == "total" else intervals.assign(quantity=targets.quantity)


def _read_target(ctx: click.Context, option: click.Parameter, given: tuple[str, ...]) -> str | dict[str, str]:
    if len(given) == 1 and "=" not in given[0]:
        return given[0]
    if not all("=" in text for text in given):
        raise click.BadParameter("give one target, or FACTOR=TARGET for each grouping factor.")
    targets = dict(text.rsplit("=", 1) for text in given)
    if len(targets) < len(set(given)):
        raise click.BadParameter("a grouping factor has two targets. Give it one.")
    return targets


@click.command(cls=options.Command)
@options.fitting
@click.option(
    "--newdata", type=options.INPUT, metavar="FILE", help="The rows to predict.  [default: the fitted rows]"
)
@click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Add up the rows that share this column's value; may be repeated.  [default: an interval per row]",
)
@click.option(
    "--target",
    multiple=True,
    default=["auto"],
    callback=_read_target,
    metavar="NAME",
    help="auto, existing, new or population; or FACTOR=NAME, repeated.",
)
@click.option("--quantity", default="total", metavar="NAME", help="total, as it will be observed, or mean.")
@click.option(
    "--method",
    default="robust",
    metavar="NAME",
    help="robust, pivot, double, posterior, plugin, naive, conditional, redraw, normal, conformal, "
    "independent or fixed.",
)
@click.option("--aggregate", is_flag=True, help="Give one interval, for the total of all units.")
@options.level
@options.n_boot
@options.seed
@options.n_jobs
@options.out
@click.option("--draws", type=options.OUTPUT, metavar="FILE", help="Write the draws here, a column per unit.")
@options.plot
@options.reading
def predict(
    fitting: Options,
    reading: Options,
    by: tuple[str, ...],
    aggregate: bool,
    level: tuple[float, ...],
    out: str | None,
    draws: str | None,
    plot: str | None,
    **predicting: Any,
) -> None:
    """Intervals for the totals of clusters, old and new.

    \b
    Example:
      bootcover predict fleets.csv --family poisson \\
        --formula 'claims ~ telematics + offset(log(exposure)) + (1 | fleet)' \\
        --newdata fleets_next.csv --by fleet --seed 1 --out totals.csv
    """
    require_one_level(level, plot)
    model = bc.fit(**fitting, reading=reading)
    units = bc.predict(model, by=list(by) or None, reading=reading, **predicting)
    prediction = units.aggregate() if aggregate else units
    intervals = stacked({each: _intervals_table(prediction, each) for each in level})
    save(
        {out: intervals} | ({draws: _draws_table(prediction)} if draws else {}),
        plot,
        prediction,
        level=level[0],
    )
    notes(units.notes)
    if out is None:
        show(intervals)
