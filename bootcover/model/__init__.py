"""Families, fitting and simulation."""
