"""Matching the column names that a caller uses to those that a table has."""

import unicodedata
from collections.abc import Sequence

import pandas as pd

from bootcover.errors import BootcoverError


def name_key(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def listed_names(names: object, option: str) -> list[str]:
    """An option that takes None, a column's name or several, as a list."""
    if names is None:
        return []
    given = list(names) if isinstance(names, list | tuple | pd.Index) else [names]
    if not all(isinstance(name, str) for name in given):
        raise BootcoverError(f"{option} must be a column's name or a list of names, not {names!r}.")
    return list(map(str, given))


def require_unicode(text: str, what: str) -> None:
    """Bytes that were decoded wrongly leave lone surrogates, which no file or terminal can take."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise BootcoverError(
            f"{what} holds {text[error.start]!r}, which is no character. Read it again in its own encoding."
        ) from None


def respell(header: Sequence[object], wanted: Sequence[str], used: Sequence[str]) -> list[object]:
    """The header, with the wanted spelling wherever only letter case or spaces around it differ.

    An exact match always wins, so `n` and `N` can be two columns. A `used` name must match only once.
    """
    names, asked = list(header), set(wanted)
    exact: dict[object, list[int]] = {}
    alike: dict[str, list[int]] = {}
    for place, given in enumerate(header):
        if given in asked:
            exact.setdefault(given, []).append(place)
        else:
            alike.setdefault(name_key(given), []).append(place)
    for name in dict.fromkeys(wanted):
        found = exact.get(name) or alike.pop(name_key(name), [])
        if len(found) == 1:
            names[found[0]] = name
        elif found and name in used:
            shown = " and ".join(repr(header[place]) for place in found[:3])
            raise BootcoverError(f"More than one column could be {name!r}: {shown}. Rename or remove one.")
    return names
