"""Parametric-bootstrap intervals for mixed models, and their coverage."""

from importlib import import_module
from typing import Any

__version__ = "0.4.1"

# Loaded on first use, so that `bootcover --help` does not wait for pandas or numba.
_HOMES = {
    "BootcoverError": "errors",
    "FitError": "errors",
    "NotApplicableError": "errors",
    "read_table": "tables.reading",
    "load": "model.storage.loading",
    "fit": "model.fitting",
    "from_statsmodels": "adapters.statsmodels",
    "Model": "model.fitted",
    "simulate": "inference.bootstrap",
    "refit": "inference.bootstrap",
    "bootstrap": "inference.bootstrap",
    "Replicates": "inference.replicates",
    "compare": "inference.comparison",
    "Comparison": "inference.comparison",
    "means": "inference.means.results",
    "Means": "inference.means.results",
    "Contrasts": "inference.means.results",
    "anova": "inference.anova",
    "Anova": "inference.anova",
    "predict": "intervals.prediction",
    "Prediction": "intervals.prediction",
    "Robust": "intervals.methods.robust",
    "bands": "intervals.bands",
    "Bands": "intervals.bands",
    "Task": "intervals.task",
    "score": "coverage",
    "Coverage": "coverage",
    "validate": "diagnostics",
    "check": "diagnostics",
    "run_study": "studies",
    "Study": "studies",
    "StudyResult": "studies",
    "plot": "report.plots",
    "write_report": "report.writing",
    "tabulate": "report.study.tabulation",
    "example": "examples",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bootcover' has no attribute {name!r}")
    return getattr(import_module(f"bootcover.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
