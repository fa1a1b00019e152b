"""What a study measures: units, parameters and tests. Each asks its methods for answers."""
