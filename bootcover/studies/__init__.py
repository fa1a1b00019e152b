"""Coverage studies: scenarios, the runner and its result folders."""

from bootcover.studies.plan import StudyPlan
from bootcover.studies.replaying import Replay, replay
from bootcover.studies.result import StudyResult, load_result
from bootcover.studies.runner import StudyInterrupted, run_study
from bootcover.studies.study import EXAMPLES, Study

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
