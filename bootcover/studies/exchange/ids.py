"""The id of an exported data set, such as s3fa9c1e-17: its scenario's tag, and its number."""

from bootcover.studies.running.experiment import Experiment
from bootcover.studies.spec.scenarios import Scenario, digest

PATTERN = r"^(s[0-9a-f]{8})-([0-9]{1,9})$"  # no spreadsheet takes it for a number or a date


def scenario_tag(scenario: Scenario, experiment: Experiment, seed: int) -> str:
    """It changes with the data sets and with the model to fit, so answers to another study are noticed."""
    data = experiment.any_data_set()
    checksum = None if data is None else f"{data.checksum:.5g}"
    return "s" + digest([seed, scenario.key_of("design", "truth", "fit"), checksum])[:8]


def dataset_id(tag: str, index: int) -> str:
    return f"{tag}-{index}"
