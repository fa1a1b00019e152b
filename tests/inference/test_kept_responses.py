"""`refit` keeps what later intervals need of the responses, and not the caller's array."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support.cases import make_case

import bootcover as bc


@pytest.mark.parametrize("structure", ["intercept", "crossed"])
@pytest.mark.parametrize("outcome", ["reml", "bernoulli", "poisson", "gamma"])
def test_intervals_are_those_of_the_bootstrap_after_the_responses_are_overwritten(outcome, structure):
    model = make_case(outcome, structure, clusters=15).fit()
    responses = bc.simulate(model, 79, seed=1)
    refits, expected = bc.refit(model, responses), bc.bootstrap(model, 79, seed=1)
    responses[:] = np.nan
    refits = pickle.loads(pickle.dumps(refits))
    for method in ("studentised", "bca"):
        options = {"level": 0.8, "method": method, "parameters": list(model.coef.index)}
        pd.testing.assert_frame_equal(refits.confint(**options), expected.confint(**options))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_gaussian_response_that_is_not_finite_is_named(value):
    model = make_case("reml", "intercept", clusters=15).fit()
    responses = bc.simulate(model, 1100, seed=1)
    responses[1050, 7] = value
    with pytest.raises(bc.BootcoverError, match=r"responses\[1050, 7\]"):
        bc.refit(model, responses)
