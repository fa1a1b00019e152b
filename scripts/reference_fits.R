#!/usr/bin/env Rscript
# Simulates a response for every family, link and structure, fits each in R, and writes the data and the
# fits that tests/model/test_against_r.py compares with. Run from the project's root:
#   Rscript scripts/reference_fits.R        (needs lme4, glmmTMB, nlme and jsonlite)
source("scripts/describe_fit.R")
set.seed(1)
out <- "tests/support/r_fits"

rows <- expand.grid(time = 0:5, copy = 1:3, g = sprintf("g%02d", 1:20), stringsAsFactors = FALSE)
rows <- rows[sort(sample(nrow(rows), 280)), c("g", "time")]
n <- nrow(rows)
rows <- transform(rows,
  inner = sample(c("a", "b", "c"), n, TRUE), h = sprintf("h%d", sample(9, n, TRUE)), id = seq_len(n),
  x = round(rnorm(n), 2), z = round(runif(n, -2, 2), 2), f = sample(c("p", "q", "r"), n, TRUE),
  trials = sample(4:20, n, TRUE), exposure = round(runif(n, 2, 9), 1), w = round(runif(n, 0.3, 4), 2)
)

structures <- with(rows, list(
  intercept = list("(1 | g)", \() effect(g, 1, 0.6)),
  slope = list("(1 + x | g)", \() effect(g, cbind(1, x), c(0.6, 0.4), decaying(2, -0.5))),
  uncorrelated = list("(1 + x || g)", \() effect(g, cbind(1, x), c(0.6, 0.4))),
  two_slopes = list("(1 + x + z | g)", \() effect(g, cbind(1, x, z), c(0.6, 0.4, 0.4), decaying(3, 0.3))),
  nested = list("(1 | g/inner)", \() effect(g, 1, 0.6) + effect(paste(g, inner), 1, 0.5)),
  crossed = list("(1 | g) + (1 | h)", \() effect(g, 1, 0.6) + effect(h, 1, 0.5)),
  ar1 = list(
    "ar1(0 + factor(time) | g)", \() effect(g, outer(time, 0:5, "=="), rep(0.7, 6), decaying(6, 0.6))
  ),
  per_row = list("(1 | g) + (1 | id)", \() effect(g, 1, 0.6) + effect(id, 1, 0.5))
))

successes <- function(link) \(eta) rbinom(n, rows$trials, binomial(link)$linkinv(eta - 0.5))
counted <- "cbind(%1$s, trials - %1$s) ~ x + f"
exposed <- "%s ~ x + f + offset(log(exposure))"
outcomes <- with(rows, list(
  gaussian = list("%s ~ x + f", \(eta) rnorm(n, eta, 0.7), family = "gaussian"),
  bernoulli = list("%s ~ x + f", \(eta) rbinom(n, 1, plogis(2 * eta)), family = "binomial"),
  logit = list(counted, successes("logit"), family = "binomial"),
  probit = list(counted, successes("probit"), family = "binomial", link = "probit"),
  cloglog = list(counted, successes("cloglog"), family = "binomial", link = "cloglog"),
  poisson = list(exposed, \(eta) rpois(n, exposure * exp(eta)), family = "poisson"),
  negative_binomial = list(exposed, \(eta) rnbinom(n, 4, mu = exposure * exp(eta)), family = "negative_binomial"),
  gamma = list("%s ~ x + f", \(eta) rgamma(n, 5, 5 / exp(eta)), family = "gamma")
))

cases <- list()
for (outcome in names(outcomes)) for (structure in names(structures)) {
  # A row's own effect cannot be told from the noise of these, or barely.
  if (structure == "per_row" && !outcome %in% c("logit", "probit", "cloglog", "poisson")) next
  name <- paste(outcome, structure, sep = "_")
  eta <- 0.3 * rows$x + c(p = 0, q = 0.4, r = -0.3)[rows$f] + structures[[structure]][[2]]()
  rows[[name]] <- signif(outcomes[[outcome]][[2]](eta), 5)
  formula <- paste(sprintf(outcomes[[outcome]][[1]], name), "+", structures[[structure]][[1]])
  cases[[name]] <- c(list(formula = formula), outcomes[[outcome]][-(1:2)])
}
rows$proportion <- rows$logit_intercept / rows$trials

vary <- function(name, label, ...) cases[[paste(name, label, sep = "_")]] <<- modifyList(cases[[name]], list(...))
for (name in grep("^gaussian", names(cases), value = TRUE)) {
  vary(name, "ml", reml = FALSE)
  if (name != "gaussian_ar1") vary(name, "weighted", weights = "w")
}
for (outcome in c("bernoulli", "logit", "probit", "cloglog", "poisson")) {
  vary(paste0(outcome, "_intercept"), "quadrature", quadrature = 25)
}
vary("logit_intercept", "proportion", formula = "proportion ~ x + f + (1 | g)", weights = "trials")
vary("gaussian_intercept", "dispersion", dispersion = "~ f")
vary("gaussian_slope", "dispersion", dispersion = "~ f + z", reml = FALSE)
vary("gaussian_intercept", "known_variance", known_variance = "w", reml = FALSE)

write.csv(rows, file.path(out, "data.csv"), row.names = FALSE, quote = FALSE)
fits <- Map(\(name, case) c(name = name, case, describe_fit(case, rows)), names(cases), cases)
write_fits(fits, file.path(out, "fits.json"))
