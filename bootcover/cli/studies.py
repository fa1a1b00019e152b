"""The commands that run a coverage study and read its results."""

from pathlib import Path
from typing import Any

import click

import bootcover as bc
from bootcover.cli import options
from bootcover.cli.output import note, notes, save

_FOLDER = click.Path(exists=True, file_okay=False)
_code = click.option(
    "--code",
    type=options.INPUT,
    metavar="FILE.py",
    help="Run this file, for the functions that the study names.",
)


@click.command(cls=options.Command)
@click.argument("file", required=False)
@click.option("--out", default="bootcover-results", metavar="DIR", help="The folder for the results.")
@options.n_jobs
@click.option("--seed", type=int, help="In place of the study's seed.")
@click.option("--n-datasets", type=int, help="In place of the study's data sets per scenario.")
@click.option("--n-boot", type=int, help="In place of the study's bootstrap replicates.")
@_code
@click.option("--shard", metavar="I/N", help="Do only part I of N, counted from 1, into a shared folder.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option("--dry-run", is_flag=True, help="Print the scenarios and the expected time; write nothing.")
def study(file: str | None, **running: Any) -> None:
    """Measure coverage by simulation.

    FILE is a TOML study file, or an example: tanks (the default), fleets or misspecified.
    Writes DIR/coverage.csv and DIR/report.html. The same command resumes a stopped study.

    \b
    Examples:
      bootcover study
      bootcover study study.toml --out results --jobs 8
    """
    result = bc.run_study(file, **running)
    click.echo(result)
    if not running["dry_run"] and result.complete:
        note(f"Wrote {result.folder / 'coverage.csv'} and {bc.write_report(result)}")


@click.command(cls=options.Command)
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--out", metavar="DIR", help="The folder for the report.  [default: the study's]")
def report(folder: str, out: str | None) -> None:
    """Turn a study into a page, figures and tables.

    Writes report.html, figures/ (PDF, PNG) and tables/ (CSV, Markdown, LaTeX). An unfinished study is
    reported as far as it has got, and the page says what is missing.

    \b
    Example:
      bootcover report results
    """
    from bootcover.studies import load_result

    result = load_result(folder)
    page = bc.write_report(result, out=out)
    notes(result.missing)
    click.echo(page)


@click.command(cls=options.Command)
@click.argument("folder", metavar="DIR", type=_FOLDER)
@click.option("--dataset", type=int, required=True, help="The data set's number, counted from 0.")
@click.option("--scenario", metavar="NAME", help="The scenario, where the study has several.")
@options.out
def replay(folder: str, dataset: int, scenario: str | None, out: str | None) -> None:
    """Look at one data set of a study.

    Prints its fit and intervals. --out writes the data set itself.

    \b
    Example:
      bootcover replay results --dataset 17 --out dataset-17.csv
    """
    from bootcover import studies
    from bootcover.files import require_output
    from bootcover.studies.results.folder import TABLES

    replayed = studies.replay(folder, dataset, scenario=scenario)
    if out is not None:
        require_output(
            out, inputs=[*replayed.inputs, *(Path(folder, name) for name in (*TABLES, "manifest.json"))]
        )
    summary = str(replayed)
    save({out: replayed.table})
    click.echo(summary)
