"""Figures, tables and pages. Nothing here fits a model."""
