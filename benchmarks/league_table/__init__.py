"""The parts of the league table. Run it with `python benchmarks/league.py`."""
