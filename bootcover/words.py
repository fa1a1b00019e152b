"""Lists and counts, as messages and reports word them."""

from collections.abc import Iterable


def listed(words: Iterable[object], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    *others, last = map(str, words)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"
