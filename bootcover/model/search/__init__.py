"""Finding maxima: fits from cold, warm refits, and likelihoods that have no maximum."""
