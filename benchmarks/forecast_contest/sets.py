"""The panels, in two sets: "tuning" may guide the design of a method, and "unseen" must play no part in it.

They were chosen by their descriptions, before any method had forecast them. None ships with bootcover.
"""

from itertools import cycle

from forecast_contest.panel import Panel
from forecast_contest.seasonal import SEASONAL
from forecast_contest.yearly import YEARLY


def _dealt() -> dict[str, list[Panel]]:
    """The seasonal panels are dealt in turn, in order of name, and then the yearly ones.

    A panel whose table has already been dealt follows it. Adding or renaming one would deal those after it
    anew, so further panels belong in a further set.
    """
    sets: dict[str, list[Panel]] = {"tuning": [], "unseen": []}
    turns, sides = cycle(sets), {}
    for kind in (SEASONAL, YEARLY):
        for panel in sorted(kind, key=lambda panel: panel.name):
            if panel.source not in sides:
                sides[panel.source] = next(turns)
            sets[sides[panel.source]].append(panel)
    return sets


SETS = _dealt()
