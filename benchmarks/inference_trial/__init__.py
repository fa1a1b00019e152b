"""The cells and the peer of benchmarks/inference.py."""
