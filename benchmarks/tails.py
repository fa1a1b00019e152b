"""How far a grand total's 99.5% tail mean moves with the seed, beside its stated Monte Carlo error.

python benchmarks/tails.py --seeds 20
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
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--n-boot", type=int, nargs="+", default=[1999, 19_999])
    asked = parser.parse_args()
    print("| data | `n_boot` | mean | sd over seeds | mean `mc_se` | median `n_boot_needed` |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, (formula, family) in CASES.items():
        table = bc.example(name)
        age = table["year"].max() - table["year"]
        model = bc.fit(formula, table[age.between(1, YEARS)], family=family)
        for n_boot in asked.n_boot:
            found = pd.concat(
                bc.predict(model, table[age == 0], by=[], n_boot=n_boot, seed=seed, n_jobs=1).tail_mean(0.995)
                for seed in range(asked.seeds)
            )
            values, needed = found["tail_mean"], found["n_boot_needed"].median()
            figures = [n_boot, values.mean(), values.std(), found["mc_se"].mean(), needed]
            print(f"| {name} | " + " | ".join(f"{figure:,.0f}" for figure in figures) + " |", flush=True)


if __name__ == "__main__":
    main()
