"""The id of an exported data set, such as s3fa9c1e0_71c2e90b-17.

It has its scenario's tag, a mark for each target or test as it was when exported, and its number.
"""

import textwrap

from bootcover.studies.running.experiment import Experiment
from bootcover.studies.spec.estimands import EstimandSpec
from bootcover.studies.spec.scenarios import Scenario, digest

# No spreadsheet takes it for a number or a date.
PATTERN = r"^(?P<tag>s[0-9a-f]{8})_(?P<marks>(?:[0-9a-f]{4})+)-(?P<number>[0-9]{1,9})$"
_MARK_LENGTH = 4


def scenario_tag(scenario: Scenario, experiment: Experiment, seed: int) -> str:
    """It changes with the data sets and with the model to fit, so answers to another study are noticed."""
    data = experiment.any_data_set()
    checksum = None if data is None else f"{data.checksum:.5g}"
    return "s" + digest([seed, scenario.key_of("design", "truth", "fit"), checksum])[:8]


def estimand_mark(estimand: EstimandSpec) -> str:
    """It changes with what the other program is asked. A true value is no part of that."""
    return digest({key: value for key, value in estimand.identity.items() if key != "value"})[:_MARK_LENGTH]


def split_marks(marks: str) -> list[str]:
    return textwrap.wrap(marks, _MARK_LENGTH)


def id_prefix(scenario: Scenario, experiment: Experiment, seed: int) -> str:
    """All but the data set's number."""
    marks = "".join(map(estimand_mark, scenario.spec.estimands))
    return f"{scenario_tag(scenario, experiment, seed)}_{marks}-"
