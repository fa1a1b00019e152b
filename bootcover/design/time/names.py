"""What words say of time. A column's name breaks ties, and serves where there are no new rows to go by."""

import re
from functools import lru_cache

NOT_TIME, COUNTER, HINT, DATE, CALENDAR = range(5)  # a name's evidence; a DATE may be one row's timestamp
IN_A_YEAR = {"half": 2, "quarter": 4, "month": 12, "week": 52}
PARTS = {"year": (*IN_A_YEAR,), "month": ("day",), "week": ("day",), "date": ("hour",)}
FISCAL = re.compile("fiscal|financial|academic|school|season|crop|tax|^fy|\\d[-/]\\d", re.IGNORECASE)
MONTHS = ["jan|ene|gen", "f[eé][bv]", "m[aä]r|mrz|maa|mrt", "a[pbv]r", "ma[iyjg]|mei", "jun|juin|giu"]
MONTHS += ["jul|juil|lug", "aug|ago|ao[uû]", "se[pt]", "o[cktu]t", "nov", "d[eéi][czs]"]
_NAMED = [*enumerate(MONTHS, 1), *enumerate(["mon", "tue", "wed", "thu", "fri", "sat", "sun"], 1)]
_UNITS = {  # years in other languages are known by their values, but 1 to 4 could be anything
    "year": "[cf]?year|yr|fy|yyyy",
    "half": "half|semester",
    "quarter": "q(?:ua)?r?t(?:e?r|al)|k[vw]artaa?l|trimestre",
    "month": "mon(?:th|at)?|mo|mm|mese?|mois|maand",
    "week": "week|wk|woche|kw|sem(?:ana|aine)|settimana",
    "day": "day|weekday|dow|wday",
    "hour": "hour",
}
_QUALIFIERS = (
    "(?:accident|academic|accounting|business|cal(?:endar)?|census|claim|crop|data|end(?:ing)?|epi|financial|"
    "fiscal|id|idx|index|iso|loss|mmwr|name|no|nr|num(?:ber)?|obs(?:ervation)?|of|policy|ref(?:erence)?|"
    "report(?:ing)?|sales?|sampl(?:e|ing)|school|study|survey|tax|underwriting|uw)*"
)
_CALENDAR = rf"{_UNITS['year']}|quarter|qtr|month|week|period|wave|semester|y(?:ear|r|yyy)m[mo]n?|y[mq]"
_HINT = r"(?:year|quarter|month|week|day|hour|period|date|time)s?|t|wk|mo|season|visit|occasion|round|session"
_NOT_TIME = "birth|born|dob|yob|built|cohort|founded|model|vintage|dose|conc|depth|distance|item|plot|rep"


@lru_cache(4096)
def evidence_of(name: str) -> int:
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]
    for evidence, core in ((CALENDAR, _CALENDAR), (DATE, f"{_CALENDAR}|date|day|time")):
        if re.fullmatch(f"{_QUALIFIERS}(?:(?:{core}){_QUALIFIERS}){{1,3}}", "".join(words)):
            return evidence
    if any(re.fullmatch(_NOT_TIME, word) for word in words):
        return NOT_TIME
    return HINT if any(re.fullmatch(f"{_HINT}|{_CALENDAR}|cycle", word) for word in words) else COUNTER


@lru_cache(4096)
def unit_of(name: str) -> str:
    """Of a name such as `EpiWeek`, `year_month` or `day_of_week`. `weeks_insured` has none."""
    letters = re.sub(r"[\W\d_]|of.?(?:week|month)$", "", name.lower())
    other = f"{_QUALIFIERS}(?:{_UNITS['year']})?{_QUALIFIERS}"
    return next((unit for unit in _UNITS if re.fullmatch(f"{other}(?:{_UNITS[unit]}){other}", letters)), "")


def written_unit(text: str) -> str:
    """The part of a year that a label shows, as Q1, 2020-W03 and March do."""
    words = re.findall(r"[^\W\d_]+", text.lower())
    units = (unit for unit in IN_A_YEAR for word in words if unit[0] == word or unit == unit_of(word))
    return next(units, "month" if any(re.match("|".join(MONTHS), word) for word in words) else "")


def named_number(text: str) -> float:
    """Of a month's or a weekday's name; or NaN."""
    return next((number for number, stem in _NAMED if re.match(stem, text, re.IGNORECASE)), float("nan"))
