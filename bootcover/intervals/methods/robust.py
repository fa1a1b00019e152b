"""The default: draws from a working model that has the variation which the data show. See docs/robust.md."""

from collections import Counter
from dataclasses import replace

from bootcover.arrays import Floats
from bootcover.errors import FitError
from bootcover.intervals.methods import shared_stream
from bootcover.intervals.methods.pivot import pivot_sampler
from bootcover.intervals.task import Forecast, Sampler, Task
from bootcover.intervals.working_draws import JointDraws
from bootcover.intervals.working_units import working_units
from bootcover.resampling.blocks import MAX_FAILED_SHARE, Tally
from bootcover.working.fitted import WorkingModel, working_model


def robust(task: Task) -> Sampler:
    working = _working(task)
    if working.choice is None:
        return replace(
            pivot_sampler(task, working_units(working, task.targets)),
            finish=lambda draws: Forecast(draws, working=working),
        )
    draw = JointDraws(working, task.targets)

    def finish(draws: Floats) -> Forecast:
        n_failed = task.n_boot - len(draws)
        if n_failed > MAX_FAILED_SHARE * task.n_boot:
            raise FitError(f"{n_failed} of {task.n_boot} draws failed. Use method='pivot'.")
        tally = Tally(task.n_boot, failures=Counter({"effects not found": n_failed})) if n_failed else Tally()
        return Forecast(draws, tally=tally, additive=True, working=working)

    return Sampler(draw, finish=finish)


def _working(task: Task) -> WorkingModel:
    """Chosen once for a model and a seed: for fitted periods, and for new ones."""
    model, stream = task.model, shared_stream(task)
    periods = task.targets.rows.periods
    name, settings = (
        ("working", periods and (periods.name, periods.season, periods.are_new)),
        (task.n_boot, stream),
    )
    return model.memo.get(name, lambda: working_model(model, periods, task.n_boot, stream.rng()), settings)
