"""Quadrature beyond one scalar effect: sweeps.py is the way in."""
