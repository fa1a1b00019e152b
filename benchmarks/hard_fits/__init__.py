"""The parts of benchmarks/optima.py."""
