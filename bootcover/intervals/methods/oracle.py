"""Predictive draws at the true parameters. It shows what discreteness alone does to coverage."""

from dataclasses import replace

from bootcover.errors import NotApplicableError
from bootcover.intervals.methods.plugin import plugin
from bootcover.intervals.task import Sampler, Task


def oracle(task: Task) -> Sampler:
    if task.truth is None:
        raise NotApplicableError('The method "oracle" needs the true parameters, so it is for studies only.')
    if task.targets.is_population:
        raise NotApplicableError(
            'The method "oracle" knows a population average exactly, so it has no interval for one.'
        )
    return plugin(replace(task, model=task.truth))
