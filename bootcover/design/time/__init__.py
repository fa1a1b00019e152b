"""The time axis. `periods.py` has the record that other folders read."""
