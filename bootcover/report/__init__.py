"""Figures, tables and the study's page. Nothing here fits a model."""
