"""The working model of `robust`: the user's formula, with the variation that the data show added to it."""
