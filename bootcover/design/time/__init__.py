"""The time axis. Other folders read it as `Rows.periods`, the record in periods.py."""
