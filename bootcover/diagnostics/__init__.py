"""Diagnostics for one real data set: coverage on held-out data, and predictive checks."""

from bootcover.diagnostics.check_result import Check
from bootcover.diagnostics.checking import check
from bootcover.diagnostics.validation import Validation, validate

__all__ = ["Check", "Validation", "check", "validate"]
