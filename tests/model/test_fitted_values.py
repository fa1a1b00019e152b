"""`Model.fitted` and `Model.residuals`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import dense
from support.cases import make_case

MEANS = {
    "logit": lambda eta, model: expit(eta),
    "poisson": lambda eta, model: np.exp(eta),
    "student_t": lambda eta, model: eta,
    "inflated_poisson": lambda eta, model: (1 - model.params["p_zero"]) * np.exp(eta),
}


@pytest.mark.parametrize("outcome", MEANS)
def test_they_are_the_means_at_the_modes(outcome):
    case = make_case(outcome, "crossed")
    model = case.fit()
    at = case.at_estimates(model)
    eta = at.fixed + at.loadings @ dense.find_mode(at.density, at.fixed, at.loadings)[0]
    np.testing.assert_allclose(model.fitted, MEANS[outcome](eta, model), atol=1e-5, rtol=1e-4)
    np.testing.assert_allclose(model.fitted + model.residuals, case.y / case.trials, atol=1e-9)


def test_they_line_up_with_the_users_rows():
    case = make_case("reml", "slope")
    table = case.table.sample(frac=0.8, random_state=0)
    table.loc[table.index[3], "x"] = np.nan
    model = case.fit(table)
    pd.testing.assert_series_equal(model.fitted + model.residuals, table.dropna()["y"], check_names=False)
    assert abs(model.residuals @ table["x"].dropna()) < 1e-8  # the normal equations
