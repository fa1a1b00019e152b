"""The league's sections on parameters' intervals, tests and simultaneous limits."""
