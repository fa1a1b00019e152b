"""How far a grand total's 99.5% bound and tail mean move with the seed, beside their stated errors.

python benchmarks/tails.py
"""

import argparse

import pandas as pd

import bootcover as bc

YEARS = 4
CASES = {
    "fleets": ("claims ~ telematics + offset(log(exposure)) + (1 | fleet)", "poisson"),
    "grunfeld": ("invest ~ log(value) + (1 | firm)", "gamma"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12)
    parser.add_argument("--n-boot", type=int, nargs="+", default=[1999, 19_999])
    asked = parser.parse_args()
    print("| data | `n_boot` | measure | median | range | sd | `mc_se`, root mean square |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name, (formula, family) in CASES.items():
        table = bc.example(name)
        age = table["year"].max() - table["year"]
        model = bc.fit(formula, table[age.between(1, YEARS)], family=family)
        for n_boot in asked.n_boot:
            totals = [
                bc.predict(model, table[age == 0], by=[], n_boot=n_boot, seed=seed, n_jobs=1)
                for seed in range(asked.seeds)
            ]
            for measure, column in (("bound", "upper"), ("tail_mean", "tail_mean")):
                found = pd.concat(getattr(total, measure)(0.995) for total in totals)
                values, error = found[column], (found["mc_se"] ** 2).mean() ** 0.5
                spread = f"{values.min():,.0f} to {values.max():,.0f} | {values.std():,.0f} | {error:,.0f}"
                print(
                    f"| {name} | {n_boot:,} | `{measure}` | {values.median():,.0f} | {spread} |", flush=True
                )


if __name__ == "__main__":
    main()
