"""The parts of benchmarks/field.py."""
