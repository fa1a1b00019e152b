"""The sections of benchmarks/speed.py."""
