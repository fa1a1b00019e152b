"""Small studies that the tests of several modules share."""

import bootcover as bc
from bootcover.studies.results.folder import TABLES

TANKS_FILE = """
seed = 5
n_datasets = 40
n_boot = 59
methods = ["plugin", "pivot"]

[design]
clusters = { tank = 9 }
columns = { n = [10, 25, 35] }

[truth]
formula = "cbind(y, n - y) ~ 1 + (1 | tank)"
family = "binomial"
coef = 0.5
sd = 1.5
"""
TANKS = {"formula": "cbind(y, n - y) ~ 1 + (1 | tank)", "family": "binomial", "coef": 0.5, "sd": 1.5}


def tanks(truth=None, **settings):
    """The study of TANKS_FILE, with changes."""
    base = {
        "seed": 5,
        "n_datasets": 40,
        "n_boot": 59,
        "methods": ["plugin", "pivot"],
        "design": {"clusters": {"tank": 9}, "columns": {"n": [10, 25, 35]}},
        "truth": TANKS | (truth or {}),
    }
    return bc.Study(**(base | settings))


def run(study, out=None, **options):
    return bc.run_study(study, out=out, progress=False, **({"n_jobs": 1} | options))


def tables(folder):
    return {name: (folder / name).read_bytes() for name in TABLES}
