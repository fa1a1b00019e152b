"""Targets, and a module for each interval method."""
