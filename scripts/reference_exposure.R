#!/usr/bin/env Rscript
# Adds up simulated units into rows, and fits each family in glmmTMB with the offsets and dispersions that such
# sums have. tests/families/test_exposure.py compares with these fits. From the project's root:
#   Rscript scripts/reference_exposure.R        (needs glmmTMB and jsonlite)
set.seed(4)
out <- "tests/support/r_exposure"
n <- 400
rows <- data.frame(g = sample(20, n, TRUE), h = sample(8, n, TRUE), x = round(rnorm(n), 2), e = sample(30, n, TRUE))
mean <- exp(-0.5 + 0.3 * rows$x + rnorm(20, 0, 0.5)[rows$g] + rnorm(8, 0, 0.3)[rows$h])
added <- function(draw) signif(mapply(\(e, m) sum(draw(e, m)), rows$e, mean), 6)
rows$tweedie <- added(\(e, m) rgamma(e, 1.5 * rpois(e, m^0.6 / 8), scale = 8 * m^0.4 / 1.5))
rows$poisson <- added(rpois)
rows$negative_binomial <- added(\(e, m) rnbinom(e, size = 0.4, mu = m))
rows$negative_binomial_1 <- added(\(e, m) rnbinom(e, size = m / 2, mu = m))
rows$gamma <- added(\(e, m) rgamma(e, 0.7, scale = m / 0.7))
rows$gaussian_log <- added(\(e, m) rnorm(e, m, 0.6))
rows$gaussian <- added(\(e, m) rnorm(e, log(m), 0.6))

summed <- "%s ~ x + offset(log(e)) + (1 | g) + (1 | h)"
averaged <- "I(%s / e) ~ x + (1 | g) + (1 | h)"
cases <- list(
  tweedie = list(averaged, glmmTMB::tweedie(), ~ offset(-log(e)), -sum(log(rows$e[rows$tweedie > 0]))),
  poisson = list(summed, poisson(), ~1, 0),
  negative_binomial = list(summed, glmmTMB::nbinom2(), ~ offset(log(e)), 0),
  negative_binomial_1 = list(summed, glmmTMB::nbinom1(), ~1, 0),
  gamma = list(summed, Gamma("log"), ~ offset(log(e)), 0),
  gaussian_log = list(averaged, gaussian("log"), ~ offset(-log(e) / 2), -sum(log(rows$e))),
  gaussian = list(averaged, gaussian(), ~ offset(-log(e) / 2), -sum(log(rows$e)))
)
fits <- Map(function(name, case) {
  start <- if (name == "gaussian_log") list(beta = c(-0.5, 0.3))
  family <- case[[2]]
  if (name == "gaussian_log") family$initialize <- expression(mustart <- rep(1, nobs))
  fit <- glmmTMB::glmmTMB(as.formula(sprintf(case[[1]], name)), rows, family, dispformula = case[[3]], start = start)
  stopifnot(fit$fit$convergence == 0, fit$sdr$pdHess)
  sds <- sapply(glmmTMB::VarCorr(fit)$cond, attr, "stddev")
  coefs <- glmmTMB::fixef(fit)
  params <- c(coefs$cond, sds, exp(coefs$disp), if (name == "tweedie") glmmTMB::family_params(fit))
  list(loglik = as.numeric(logLik(fit)) + case[[4]], params = unname(params), se = unname(sqrt(diag(vcov(fit)$cond))))
}, names(cases), cases)

dir.create(out, showWarnings = FALSE)
write.csv(rows, file.path(out, "data.csv"), row.names = FALSE, quote = FALSE)
jsonlite::write_json(fits, file.path(out, "fits.json"), auto_unbox = TRUE, digits = 8, pretty = TRUE)
