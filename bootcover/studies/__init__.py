"""Simulation studies of intervals, estimates and tests."""

from bootcover.studies.exchange.exporting import export_datasets
from bootcover.studies.exchange.importing import import_intervals, remove_imported
from bootcover.studies.results.result import StudyResult, load_result
from bootcover.studies.running.plan import StudyPlan
from bootcover.studies.running.replaying import Replay, replay
from bootcover.studies.running.runner import StudyInterrupted, run_study
from bootcover.studies.spec.study import EXAMPLES, Study

__all__ = [
    "EXAMPLES",
    "Replay",
    "Study",
    "StudyInterrupted",
    "StudyPlan",
    "StudyResult",
    "export_datasets",
    "import_intervals",
    "load_result",
    "remove_imported",
    "replay",
    "run_study",
]
