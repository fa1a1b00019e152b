"""A response's fit is the same, to the last bit, alone and in any batch."""

import numpy as np
import pandas as pd
import pytest
from support.cases import make_case

import bootcover as bc
from bootcover.intervals.methods.pivot import INFLATION
from bootcover.model.search import cold

CASES = [
    ("reml", "intercept"),
    ("ml", "two_slopes"),
    ("weighted", "crossed_ar1"),
    ("bernoulli", "slope"),
    ("logit", "intercept"),
    ("probit", "nested"),
    ("poisson", "ar1"),
    ("negative_binomial", "crossed"),
    ("gamma", "ar1"),
    ("lognormal", "slope"),
    ("student_t", "intercept"),
    ("inflated_poisson", "intercept"),
    ("hurdle_gamma", "intercept"),
]


def everything(model):
    arrays = [model.loglik]
    for estimate in (model.estimate, model.penalised_estimate):
        arrays += [*vars(estimate.state).values(), estimate.hessian, *estimate.warm_start]
    arrays += vars(model.penalised_estimate.inflated(INFLATION["mean"])).values()
    return [np.asarray(each).tobytes() for each in arrays]


def require_same_in_any_batch(model, count):
    responses = bc.simulate(model, count, seed=1)
    alone = [everything(model.fitter.fit(y)) for y in responses]
    assert [everything(each) for each in model.fitter.fit_many(responses)] == alone
    assert [everything(each) for each in model.fitter.fit_many(responses[::-2])] == alone[::-2]


@pytest.mark.parametrize(("outcome", "structure"), CASES)
def test_a_fit_does_not_depend_on_its_batch(outcome, structure):
    require_same_in_any_batch(make_case(outcome, structure).fit(), 5)


def test_nor_where_starts_race_and_batches_are_split(monkeypatch):
    monkeypatch.setattr(cold, "_RACE_ROWS", 1)
    model = make_case("poisson", "slope").fit()
    require_same_in_any_batch(model, 9)
    monkeypatch.setattr(cold, "_BATCH_VALUES", 20_000)
    assert 1 < len(cold.split_responses(model.problem, 9)) < 9
    require_same_in_any_batch(model, 9)


def test_a_response_with_no_estimate_gets_its_error_and_spoils_no_other():
    table = pd.DataFrame({"g": np.repeat(list("abcdef"), 4), "y": np.tile([0, 1, 1], 8)})
    model = bc.fit("y ~ (1 | g)", table, family="binomial")
    separated = np.repeat([0.0, 1.0], 12)
    outcomes = model.fitter.fit_many([0 * model.y, model.y, separated, 1 + 0 * model.y, 1 - model.y])
    for place, words in {0: "no events", 2: "never varies", 3: "Every trial"}.items():
        assert isinstance(outcomes[place], bc.BootcoverError) and words in str(outcomes[place])
    assert everything(outcomes[1]) == everything(model)
    assert everything(outcomes[4]) == everything(model.fitter.fit(1 - model.y))
    assert model.fitter.fit_many(np.empty((0, 24))) == []
