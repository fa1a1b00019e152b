"""How far each likelihood's estimates lie from the exact likelihood's, with rare events in many clusters.

    python benchmarks/integration.py [CLUSTERS]

The exact likelihood is the tests' own, by brute force. Distances are in standard errors, by one Newton step.
"""

import sys
from pathlib import Path

import numpy as np
from timings.measure import print_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import patchy
from support.rare import STRUCTURES, Rare, gradient, hessian


def measure(rare: Rare) -> dict[str, object]:
    model = rare.fit()
    exact, at = rare.exact_loglik(model, points=181), model.params.to_numpy()
    information = -hessian(exact, at)
    maximum = at + np.linalg.solve(information, gradient(exact, at))
    row: dict[str, object] = {"family": rare.family, "terms": rare.structure, "points": model.quadrature}
    for name, params in (("default", model.params), ("Laplace", rare.fit(quadrature=1).params)):
        miss = params.to_numpy() - maximum
        row[name] = round(float(np.sqrt(miss @ information @ miss)), 2)
    return row


def measure_zeros(case: patchy.Patchy) -> dict[str, object]:
    model = case.fit()
    default, laplace = np.round(case.distances(model, case.fit(quadrature=1), points=121), 2)
    row: dict[str, object] = {"zeros": case.zeros, "terms": case.structure, "points": model.quadrature}
    return row | {"default": default, "Laplace": laplace}


if __name__ == "__main__":
    clusters = int(sys.argv[1]) if sys.argv[1:] else 50_000
    rows = [
        measure(Rare(family, each, clusters)) for family in ("binomial", "poisson") for each in STRUCTURES
    ]
    print_table(f"{clusters:,} clusters of four rows: distance from the exact maximum.", rows)
    cases = [
        patchy.Patchy(zeros, each, clusters // 25)
        for zeros in ("zero_inflation", "hurdle")
        for each in patchy.STRUCTURES
    ]
    print_table(f"{clusters // 25:,} clusters with random terms for zeros.", list(map(measure_zeros, cases)))
