"""Coverage studies: scenarios, the runner and its result folders."""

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
    "load_result",
    "replay",
    "run_study",
]
