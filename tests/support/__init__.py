"""What the tests compare bootcover with: fits made in R, dense likelihoods and seeded data sets."""
