"""The truth of a scenario: its rows, its true model, and the data sets drawn from it."""
