"""Tiny models that between them reach every kernel. Run as a script, it saves what they give."""

import functools
import json
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

import bootcover as bc
from bootcover import orthonormal
from bootcover.kernels.language import compiler

MODELS = {
    "compressed slopes": ("length ~ x + (x | g)", {}),
    "strong signal": ("I(length + 900 * x) ~ x + (1 | g)", {}),
    "binary": ("I(length > 4) ~ 1 + (1 | g)", {"family": "binomial"}),
    "small counts": ("I(3 * (count > 12) + 4 * (count > 30)) ~ 1", {"family": "negative_binomial"}),
    "levels": ("count ~ factor(time) + (1 | g)", {"family": "poisson"}),
    "bundles": ("count ~ 1 + (1 | g) + (1 | time)", {"family": "poisson"}),
    "reflected": ("count ~ 1 + (1 | g) + (1 | time)", {}),
    "ar1": ("length ~ 1 + ar1(0 + factor(time) | g)", {}),
    "cs": ("length ~ 1 + cs(0 + factor(time) | g)", {}),
    "toep": ("length ~ 1 + homtoep(0 + factor(time) | g)", {}),
    "ou": ("length ~ 1 + ou(0 + time | g)", {}),
    "map": (
        "count ~ 1 + (1 | g)",
        {"family": "poisson", "neighbours": {"g": [("a", "c"), ("c", "b"), ("b", "d")]}},
    ),
    "dispersion": ("length ~ 1 + (1 | g)", {"dispersion": "~ x"}),
    "crossed": ("count ~ 1 + (1 | g) + (1 | time)", {"family": "poisson"}),
    "iterative": ("count ~ 1 + (1 | g) + (1 | time) + (1 | third)", {"family": "poisson"}),
    "quadrature": ("cbind(count, 40 - count) ~ 1 + (1 | g)", {"family": "binomial", "quadrature": 2}),
    "propagation": ("count ~ 1 + (1 | g) + (1 | time)", {"family": "negative_binomial", "quadrature": 5}),
    "negative binomial": ("count ~ 1 + (1 | g)", {"family": "negative_binomial"}),
    "probit": ("cbind(count, 40 - count) ~ 1 + (1 | g)", {"family": "binomial", "link": "probit"}),
    "gamma quadrature": ("length ~ 1 + (1 | g)", {"family": "gamma", "quadrature": 3}),
    "cloglog": ("cbind(count, 40 - count) ~ 1 + (1 | g)", {"family": "binomial", "link": "cloglog"}),
    "tweedie": ("I(length * (count > 1) + 300 * (count > 30)) ~ 1 + (1 | g)", {"family": "tweedie"}),
    "tweedie with many terms": ("I(length + 9) ~ x", {"family": "tweedie"}),
    "student t": ("length ~ 1", {"family": "student_t"}),
    "beta-binomial": ("cbind(count, 40 - count) ~ 1", {"family": "beta_binomial"}),
    "beta": ("I(length / 8) ~ 1", {"family": "beta"}),
    "zero-inflated": ("I(count * (time > 1)) ~ 1 + (1 | g)", {"family": "poisson", "zero_inflation": "~ 1"}),
    "zero terms": (
        "I(count * (x > 0.5 - 1.4 * (g == 'b'))) ~ 1 + (1 | g)",
        {"family": "poisson", "zero_inflation": "~ offset(-x) + (1 | g)"},
    ),
    "hurdle": ("I(count - 1) ~ 1", {"family": "negative_binomial_1", "hurdle": "~ 1"}),
    "hurdle lognormal": ("I(count - 1) ~ 1", {"family": "lognormal", "hurdle": "~ x"}),
    "hurdle gamma": ("I(count - 1) ~ 1", {"family": "gamma", "hurdle": "~ 1"}),
    "inverse link": ("length ~ 1", {"family": "gamma", "link": "inverse"}),
    "log link": ("length ~ 1", {"link": "log"}),
}
NAMES = [*MODELS, "chain", "zero quadrature"]


def make_table(name):
    if side := {"bundles": 4, "reflected": 6}.get(name):
        g, time = np.divmod(np.arange(side * side), side)
        return pd.DataFrame({"g": g, "time": time, "count": 1 + 4 * g + time**2 + (7 * g * time) % 5})
    if name == "iterative":
        g, time = np.divmod(np.arange(12), 3)
        count = 1 + 6 * g + 4 * time**2 + 12 * ((g + time) % 2) + (7 * g * time) % 5
        return pd.DataFrame({"g": g, "time": time + 3 * (time == 1), "third": (g + time) % 2, "count": count})
    if name in ("cs", "ou"):  # with fewer clusters, the fit or a refit has its correlation at an end
        rng, (g, time, _) = np.random.default_rng(1), np.indices((8, 3, 2)).reshape(3, -1)
        length = rng.normal(size=8)[g] + rng.normal(size=(8, 3))[g, time] + rng.normal(4, 0.2, len(g))
        return pd.DataFrame({"g": g, "time": 2**time, "length": length})
    table = pd.DataFrame(
        {
            "g": np.repeat(["a", "b", "c"], 3),
            "time": np.tile([1, 2, 4], 3),
            "x": [-1.0, 0.2, 0.9, -0.6, 0.1, 1.3, -1.2, 0.4, 0.7],
            "length": [2.1, 3.4, 2.6, 5.2, 4.4, 6.9, 3.3, 4.9, 4.1],
            "count": [1, 9, 3, 14, 33, 17, 4, 15, 12],
        }
    )
    if name in ("ar1", "toep"):  # copies of each cell, so that the optimum is inside and sharp
        wave = np.tile([0.0, 0.8, -1.5], 3) * np.repeat([1, -1, 0.6], 3)
        table = pd.concat(
            [table.assign(length=table["length"] + wave + miss) for miss in (-0.3, 0.3)], ignore_index=True
        )
    if name != "compressed slopes":
        return table
    rng, cluster = np.random.default_rng(1), np.repeat(range(4), 5)
    x, effects = rng.normal(size=20), rng.normal(size=(4, 2))[cluster]
    length = effects[:, 0] + effects[:, 1] * x + rng.normal(0, 0.3, 20)
    return pd.DataFrame({"g": cluster, "x": x, "length": length})


def zero_quadrature_results(zeros):
    """One gradient, with few points: a fit would take minutes."""
    from bootcover.design import build_design
    from bootcover.model.fitted import Fitter

    table = pd.DataFrame({"y": [0, 9, 1, 0], "x": [-1.0, 0.5, 0.2, 0.2], "g": list("aabb")})
    design = build_design("y ~ 1 + (0 + x | g)", table, family="poisson", **{zeros: "~ (1 | g)"})
    problem = Fitter(design).problem.with_quadrature(9)
    fits, gradient = problem.sketch(np.array([1.0, 0.3, 2.5, -0.5]), design.y, np.zeros(4))
    return {zeros: np.append(gradient, fits.loglik).tolist()}


def results(name):
    from bootcover.model.layout import effects, splitting
    from bootcover.model.likelihood import probing  # only once the kernels are tracked

    if name == "chain":
        return chain_results("poisson") | chain_results("tweedie") | chain_results("poisson", hurdle="~ 1")
    if name == "zero quadrature":
        return zero_quadrature_results("zero_inflation") | zero_quadrature_results("hurdle")
    if name == "iterative":
        with (
            mock.patch.object(effects, "sparse_order", return_value=(None, False)),
            mock.patch.object(splitting, "_LARGEST_BORDER", 2),
            mock.patch.object(probing, "_MOST_PROBES", 2),
        ):
            return _results(name)
    if name != "levels":
        return _results(name)
    with mock.patch.multiple(orthonormal, FEWEST_LEVELS=2, LEAST_WORK=0, DENSEST_LEVEL=0.4):
        return _results(name)


def _results(name):
    from bootcover.model.effects.conditional import draw_given_data

    formula, options = MODELS[name]
    table = make_table(name)
    with mock.patch("bootcover.model.layout.pattern._NARROWEST_CORNER", 3 if name == "crossed" else 200):
        model = bc.fit(formula, table, **{"quadrature": "auto" if name == "levels" else 1} | options)
    found = {"loglik": model.loglik, "params": model.params, "se": model.se}
    found["refits"] = bc.bootstrap(model, 3, seed=1, n_jobs=1).loglik
    if name in ("ar1", "dispersion", "negative binomial", "zero terms"):
        found["resamples"] = bc.bootstrap(model, 3, scheme="cluster", seed=1, n_jobs=1).loglik
    if name == "negative binomial":
        with mock.patch("bootcover.model.effects.conditional._SLIGHT_SHIFTS", (np.inf, np.inf)):
            states, rng = model.state[[0, 0]], np.random.default_rng(1)
            found["short chains"] = draw_given_data(model.problem, states, model.y, 2, rng)
    if name == "zero terms":  # the search for the modes starts where H is indefinite
        random = [([0.5], []), ([4.0], [])]
        found["saddle"] = model.fitter.at(model.y, coef=[1.0], random=random, p_zero=[-3.0]).loglik
    newdata = table.assign(
        time=np.resize([1, 2] if name in ("levels", "cs", "toep") else [3, 5, 6], len(table))
    ).astype({"g": str})
    newdata.loc[:1, "g"] = "unseen"
    for method in ("pivot", "plugin") if model.random else ["pivot"]:
        prediction = bc.predict(
            model, newdata, by="g", quantity="mean", method=method, n_boot=3, seed=1, n_jobs=1
        )
        found[method] = prediction.draws
    found["estimate"] = prediction.intervals(0.5)["estimate"]
    return {key: np.asarray(value, float).tolist() for key, value in found.items()}


def chain_results(family, **options):
    """A short run of the sampler of `robust`, with a season, a jump and an outlier."""
    from bootcover.robust import chain
    from bootcover.robust.blueprint import Blueprint
    from bootcover.robust.parts import Parts

    g, time = np.divmod(np.arange(10), 5)
    table = pd.DataFrame({"g": g, "time": time, "count": [20, 24, 1, 0, 0, 31, 29, 36, 900, 33]})
    model = bc.fit(
        "count ~ 1 + (1 | g)", table, family=family, time="time", season=2, quadrature=1, **options
    )
    with mock.patch.multiple(chain, _LEAST_WARM_UP=8, _FEW_ROWS=0, _ROW_TAILS_FROM=0):
        chains = chain.Chain(
            Blueprint(model, model.design.rows.periods, Parts()), 8, np.random.default_rng(1)
        )
        *_, state = chains.sweeps(1)
    return {f"{family} {options} {key}": np.asarray(value).tolist() for key, value in state.items()}


def track_kernels():
    """The names of the kernels that are defined from now on and not yet called."""
    uncalled = set()

    def tracked(function, **_):
        name = f"{function.__module__}.{function.__name__}"
        uncalled.add(name)

        @functools.wraps(function)
        def call(*arguments):
            uncalled.discard(name)
            return function(*arguments)

        return call

    compiler.kernel = compiler.inlined = compiler.entry_point = tracked
    return uncalled


if __name__ == "__main__":
    assert compiler.INTERPRETED
    uncalled = track_kernels()
    with np.errstate(all="ignore"):  # as in compiled code, where idle lanes may hold inf and NaN
        found = {name: results(name) for name in NAMES}
    Path(sys.argv[1]).write_text(json.dumps({"results": found, "uncalled": sorted(uncalled)}))
