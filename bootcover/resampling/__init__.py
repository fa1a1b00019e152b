"""Seeds, workers and the bootstrap driver."""
