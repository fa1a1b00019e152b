"""A baseline: the GLM that ignores the clusters."""

from bootcover.intervals.methods.glm import fit_glm, wald_sampler
from bootcover.intervals.task import Sampler, Task


def independent(task: Task) -> Sampler:
    model, rows = task.model, task.model.design.rows
    glm = fit_glm(model, model.problem.coordinates.x(rows), model.y, rows.trials)
    return wald_sampler(task, glm, task.units.placement.x)
