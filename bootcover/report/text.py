"""Numbers and labels as text."""

import math
import re


def one_line(label: object) -> str:
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", str(label)).split())


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def decimals_for(value: float, digits: int) -> int:
    """The decimals that show so many significant digits."""
    if not value or not math.isfinite(value):
        return 0
    return max(0, digits - 1 - math.floor(math.log10(abs(value))))


def significant(value: float, digits: int) -> str:
    """Without an exponent, unless the number is very small or very large."""
    if 0 < abs(value) < 1e-5 or 1e12 <= abs(value) < math.inf:
        return f"{value:.{digits - 1}e}"
    return f"{value:z,.{decimals_for(value, digits)}f}"
