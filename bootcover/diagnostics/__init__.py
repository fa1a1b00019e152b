"""Whether the intervals hold on one real data set, and what the model misses."""

from bootcover.diagnostics.checking import Check, check
from bootcover.diagnostics.validation import Validation, validate

__all__ = ["Check", "Validation", "check", "validate"]
