"""The forecasting contest: see contest.py."""
