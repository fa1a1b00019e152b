"""The league table: how well each interval method covers, and whether each meets its criteria.

    python benchmarks/league.py                      everything; run it again to resume
    python benchmarks/league.py grid --fresh         one section, from the start
    python benchmarks/league.py grid --cells Poisson --datasets 50 --out /tmp/trial
    python benchmarks/league.py large --methods pivot robust adjusted
    python benchmarks/league.py tables               only league.md and cells.csv, from what is there

Sections: `grid`, the pivot on every cell; `robust`, the default beside it on those with ten clusters or more;
`large`, the pivot and the default `confint` with rare events in 2,000 to 50,000 small clusters;
`terms`, both methods with smooths, related clusters and the other structured terms;
`crossed`, the pivot where two large factors cross, and the solver is iterative;
`methods`, the others on a dozen cells; `double`, which refits 40 times as often, on four of those; `peers`,
lme4::bootMer and merTools::predictInterval on three (needs Rscript with both);
`published`, the Fay-Herriot design of Chen, Hirose and Lahiri.

These sections print the tables of docs/calibration.md, and take no --seed or --jobs:
`confint`, `tests`, `competitors` (those two beside Satterthwaite, Kenward-Roger and CR2), `schemes`,
`zeros`, `simultaneous`, and `lme4`, its intervals and its test's speed (needs Rscript).
"""

import argparse
import re
import shutil
import sys
import time
from pathlib import Path

from league_inference import sections as inference
from league_table.criteria import check
from league_table.page import league_page, titled, verdicts
from league_table.peers import run_r
from league_table.sections import R_DRAWS, SECTIONS, gather

import bootcover as bc
from bootcover.files import write_atomically
from bootcover.tables.writing import write_table

OUT = Path(__file__).resolve().parent / "results" / "league"
NAMES = [*SECTIONS, *inference.SECTIONS]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", default=NAMES, help="default: all")
    parser.add_argument("--out", type=Path, default=OUT, help="default: benchmarks/results/league")
    parser.add_argument("--cells", type=re.compile, default="", help="only cells whose name has this pattern")
    parser.add_argument("--datasets", type=int, help="data sets per cell, in place of the section's own")
    parser.add_argument(
        "--methods", nargs="+", help="in place of the section's own; the others' results are kept"
    )
    parser.add_argument("--seed", type=int, default=1, help="another seed needs another --out, and reruns R")
    parser.add_argument("--jobs", type=int, help="workers; default: every core")
    parser.add_argument("--fresh", action="store_true", help="after a method has changed; R's draws are kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - {*NAMES, "tables"}:
        parser.error(f"no section {min(unknown)!r}: choose from {', '.join(NAMES)} and tables.")
    return arguments


def run(arguments: argparse.Namespace) -> None:
    work = [
        (section, cell, section.folder(arguments.out, cell))
        for section in SECTIONS.values()
        for cell in section.cells
        if section.name in arguments.sections and arguments.cells.search(cell.name)
    ]
    # All at once, so that resuming an interrupted fresh run cannot pick up older results.
    for _, _, folder in work:
        if arguments.fresh and folder.exists():
            shutil.rmtree(folder)
    for number, (section, cell, folder) in enumerate(work, 1):
        start = time.perf_counter()
        study = section.study(cell, arguments.out, arguments.seed, arguments.datasets, arguments.methods)
        if section.name == "peers":
            run_r(study, arguments.out / R_DRAWS)
        bc.run_study(study, out=folder, n_jobs=arguments.jobs, progress=False)
        seconds = time.perf_counter() - start
        print(f"{number}/{len(work)} {section.name}: {cell.name} ({seconds:.0f} s)", file=sys.stderr)


def run_inference(arguments: argparse.Namespace) -> None:
    runner = inference.Runner(arguments.out, arguments.cells, arguments.datasets, arguments.fresh)
    for name, section in inference.SECTIONS.items():
        for table in section(runner) if name in arguments.sections else ():
            print(f"{table}\n", flush=True)


def report(out: Path) -> None:
    results = gather(out)
    checks = check(results)
    write_table(results, out / "cells.csv")
    write_atomically(out / "league.md", league_page(results, checks))
    print(titled(verdicts(results, checks)))
    print(f"Every table is in {out / 'league.md'}, and every figure in cells.csv beside it.")


if __name__ == "__main__":
    options = parse_arguments()
    try:
        run_inference(options)
        if set(options.sections) - set(inference.SECTIONS):
            run(options)
            report(options.out)
    except (bc.BootcoverError, KeyboardInterrupt) as error:
        sys.exit(str(error))
