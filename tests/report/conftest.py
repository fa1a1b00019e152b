import pytest

import bootcover as bc


@pytest.fixture(scope="session")
def settings():
    return {
        "name": "<i>study",
        "seed": 1,
        "n_datasets": 12,
        "n_boot": 39,
        "design": {"clusters": {"tank": 8}, "columns": {"n": [10, 35]}},
        "truth": {"formula": "cbind(y, n - y) ~ (1 | tank)", "family": "binomial", "coef": [0.5], "sd": 1.0},
    }


@pytest.fixture(scope="session")
def result(settings, tmp_path_factory):
    """Two scenarios with awkward names, and a method that does not apply to new clusters."""
    study = bc.Study(
        **settings,
        methods=["plugin", "pivot", "fixed"],
        targets=["existing", "new"],
        scenarios=[{"name": "<b>&_%"}, {"name": r"=[σ] | $\oops$ {#~^}", "truth": {"sd": 0.1}}],
    )
    return bc.run_study(study, out=tmp_path_factory.mktemp("study"), n_jobs=1)
