"""Seeds, blocks of replicates, workers and quantiles."""
