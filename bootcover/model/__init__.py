"""Fitting, simulating and saving mixed models."""
