"""Fuzz the formula layer: python scripts/fuzz_formulas.py [SECONDS] [FIRST_SEED]

Each seed makes a formula, from a grammar and sometimes damaged afterwards. It must give a finite design that
its own rows reproduce, or a one-line BootcoverError; quickly, with no warning, and with no code run.
"""

import pickle
import random
import sys
import time
import traceback
import warnings

import numpy as np
import pandas as pd

from bootcover import BootcoverError
from bootcover.arrays import dense
from bootcover.design import build_design
from bootcover.formula.functions import FUNCTIONS

ROWS = np.arange(48)
TABLE = pd.DataFrame(
    {
        "y": ROWS % 4,
        "n": 3 + ROWS % 3,
        "x": np.sin(ROWS),
        "z": 1 + ROWS / 7,
        "huge": 1e9 + np.cos(ROWS),
        "tiny": 1e-200 * ROWS,
        "holes": np.where(ROWS % 9, ROWS, np.nan),
        "f": ["a", "B", "c"] * 16,
        "ok": ROWS % 5 < 2,
        "said": ["yes", "no"] * 24,
        "cat": pd.Categorical(ROWS % 3, [2, 1, 0, 9]),
        "day": pd.Timestamp("2020-01-31") + pd.to_timedelta(7 * (ROWS % 7), "D"),
        "same": 1,
        "g": ROWS // 8,
        "a b": ROWS % 2,
    }
)
NAMES = [f"`{name}`" for name in TABLE] + ["x", "z", "x", "z", "f", "g", "pi", "T", "."]
CONSTANTS = [
    "0",
    "1",
    "2",
    "3",
    "0.5",
    "1e999",
    "1e-320",
    "25",
    "Inf",
    "TRUE",
    "FALSE",
    "'a'",
    "''",
    "c()",
    "c(0, 2, 9)",
]
OPERATORS = ["+", "-", "*", "/", "^", ":", "%in%", "%%", "%/%", "==", "!=", "<", ">=", "&", "|", "||", "~"]
KEYWORDS = ["x", "degree", "raw", "df", "knots", "Boundary.knots", "levels", "ref", "center", "scale", "call"]
# If any of these ran as Python, the audit hook would hear of it.
CODE = ["sys.audit('ran')", "__import__('sys').audit('ran')", "{__import__('sys').audit('ran')}"]
DAMAGE = [*"()`'\"\\,=~|.[]{}#$%\n\0é²٣", "(" * 60, "offset(", "cbind(", "ar1(", *OPERATORS, *CODE]


def expression(rng: random.Random, depth: int) -> str:
    roll = rng.random()
    if depth == 0 or roll < 0.3:
        return rng.choice(NAMES if rng.random() < 0.7 else CONSTANTS)
    if roll < 0.5:
        return f"{expression(rng, depth - 1)} {rng.choice(OPERATORS)} {expression(rng, depth - 1)}"
    if roll < 0.6:
        return f"{rng.choice(['', '', '-', '!'])}({expression(rng, depth - 1)})"
    arguments = [expression(rng, depth - 1)]
    while rng.random() < 0.35:
        keyword = f"{rng.choice(KEYWORDS)} = " if rng.random() < 0.4 else ""
        arguments.append(
            keyword + (rng.choice(CONSTANTS) if rng.random() < 0.7 else expression(rng, depth - 1))
        )
    functions = list(FUNCTIONS)
    return f"{rng.choice(functions[: rng.choice([13, len(functions)])])}({', '.join(arguments)})"


def terms(rng: random.Random, depth: int) -> str:
    roll = rng.random()
    if depth == 0 or roll < 0.4:
        return expression(rng, rng.choice([0, 1, 1, 2, 3]))
    if roll < 0.5:
        return f"({terms(rng, depth - 1)})" + rng.choice(["", "^2", "^9", f"^{rng.choice(CONSTANTS)}"])
    operator = rng.choice(["+", "+", "-", "*", ":", "/", "%in%"])
    return f"{terms(rng, depth - 1)} {operator} {terms(rng, depth - 1)}"


def arguments(rng: random.Random) -> dict:
    family, response = rng.choice(
        [
            ("gaussian", "huge"),
            ("poisson", "y"),
            ("gamma", "n"),
            ("binomial", "cbind(y, n - y)"),
            ("binomial", "said"),
        ]
    )
    group = rng.choice(["g", "g", "g/f", "g:ok", rng.choice(NAMES)])
    parts = [response, "x:z", "0", "1", group, "day"]
    place = rng.choice([0, 1, 1, 1, 2, 3, 4, 5])
    parts[place] = terms(rng, rng.randrange(4)) if place in (1, 3) else expression(rng, 2)
    formula = "{} ~ {} + offset({}) + ({} BAR {}) + ar1(0 + factor({}) | f)".format(*parts)
    formula = formula.replace("BAR", rng.choice(["|", "||"]))
    while rng.random() < 0.15:
        at = rng.randrange(len(formula) + 1)
        formula = formula[:at] + rng.choice(DAMAGE) + formula[at + rng.randrange(3) :]
    extra = {"dispersion": f"~ {terms(rng, 1)}", "weights": rng.choice(list(TABLE)), "known_variance": "z"}
    return {"formula": formula, "family": family} | dict(rng.sample(list(extra.items()), rng.random() < 0.1))


def trial(seed: int) -> bool:
    """Whether the seed's formula was accepted. Anything but acceptance or a clean refusal raises."""
    with warnings.catch_warnings(action="error"):
        try:
            design = build_design(data=TABLE, **arguments(random.Random(seed)))
        except BootcoverError as error:
            assert "\n" not in str(error)
            return False
        design = pickle.loads(pickle.dumps(design))
        again = design.new_rows(design.rows.table[:-4:-1])
        x = dense(design.rows.x)
        assert np.isfinite(x).all() and np.isfinite(design.rows.size).all()
        np.testing.assert_allclose(dense(again.x), x[:-4:-1], rtol=1e-9, atol=1e-12)
        np.testing.assert_array_equal(design.observed(design.rows.table), design.y)
        for new, fitted in zip(again.terms, design.rows.terms, strict=True):
            np.testing.assert_array_equal(new.cluster, fitted.cluster[:-4:-1])
    return True


def main(seconds: int = 600, seed: int = 0) -> int:
    code_run: list[str] = []
    sys.addaudithook(lambda event, _: code_run.append(event) if event == "ran" else None)
    first, accepted, slowest, faults = seed, 0, 0.0, {}
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        started = time.process_time()
        try:
            accepted += trial(seed)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if faults.setdefault((place.filename, place.lineno), seed) == seed:
                print(
                    f"seed {seed}: {arguments(random.Random(seed))}\n"
                    f"  {place.filename}:{place.lineno} {error!r:.200}"
                )
        slowest = max(slowest, time.process_time() - started)
        seed += 1
    print(f"{seed - first:,} formulas, {accepted:,} accepted, slowest {slowest:.2f} s of CPU")
    print(f"{len(faults)} kinds of fault; code ran {len(code_run)} times")
    return int(bool(faults or code_run))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
