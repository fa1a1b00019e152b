"""Intervals for parameters, and tests between models."""
