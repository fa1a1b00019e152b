#!/usr/bin/env Rscript
# Simulates responses with a fixed factor of many levels, fits each in R, and writes the data and the fits that
# tests/model/test_levels.py compares with. From the project's root:
#   Rscript scripts/reference_levels.R        (needs lme4, glmmTMB and jsonlite)
source("scripts/describe_fit.R")
set.seed(3)
out <- "tests/support/r_levels"

n <- 1000
inner <- sample(160, n, TRUE)
rows <- data.frame(
  x = round(rnorm(n), 2), f = sprintf("f%02d", inner %% 40), inner = inner, g = sample(25, n, TRUE),
  h = sprintf("h%02d", sample(20, n, TRUE))
)
eta <- with(rows, 0.3 * x + effect(f, 1, 0.4) + effect(g, 1, 0.5) + effect(inner, 1, 0.5))
rows <- transform(rows, y = round(rnorm(n, eta), 2), k = rnbinom(n, 5, mu = 3 * exp(eta)), s = rbinom(n, 6, plogis(eta)))

cases <- list(
  crossed = list(formula = "y ~ x + f + (1 | g)", family = "gaussian"),
  nested_ml = list(formula = "y ~ x + f + (1 | inner)", family = "gaussian", reml = FALSE),
  slopes = list(formula = "y ~ x * f + (1 | g) + (1 | inner)", family = "gaussian"),
  two_factors = list(formula = "k ~ x + f + h + (1 | g)", family = "poisson"),
  binomial = list(formula = "cbind(s, 6 - s) ~ x + f + (1 | inner)", family = "binomial"),
  negative_binomial = list(formula = "k ~ x + f + (1 | g) + (1 | inner)", family = "negative_binomial")
)

write.csv(rows, file.path(out, "data.csv"), row.names = FALSE, quote = FALSE)
write_fits(Map(\(name, case) c(name = name, case, describe_fit(case, rows)), names(cases), cases), file.path(out, "fits.json"))
