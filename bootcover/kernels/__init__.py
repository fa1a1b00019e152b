"""Compiled numerics on plain arrays. docs/engine.md follows the mathematics through these files."""
