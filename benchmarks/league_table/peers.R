# Draws of every row's next outcome from lme4::bootMer and merTools::predictInterval.
#   Rscript peers.R JOBS.csv
# A job has a data set's CSV `path`, its `formula`, `family`, `n_boot` and `seed`, and the file `out`. That gets
# float32 draws in the order method (as below), target (existing, new), replicate, row; NaN for a failed refit.
#
# Both tools get what a careful user would add: outcome noise, and an effect for each new cluster.
suppressMessages({
  library(lme4)
  library(merTools)
})

# The fastest settings that still reach the optimum. bootMer reads them from the call.
fit_model <- function(formula, family, data) {
  if (family == "gaussian") {
    lmer(formula, data, control = lmerControl(optimizer = "nloptwrap", calc.derivs = FALSE))
  } else {
    glmer(formula, data, family, control = glmerControl(optimizer = "nloptwrap", calc.derivs = FALSE))
  }
}

# `eta` is rows x replicates, and `sigma` has a value per replicate.
add_noise <- function(fit, eta, sigma) {
  mean <- family(fit)$linkinv(eta)
  switch(family(fit)$family,
    gaussian = rnorm(length(mean), mean, rep(sigma, each = nrow(eta))),
    binomial = rbinom(length(mean), weights(fit), mean),
    poisson = rpois(length(mean), mean)
  )
}

new_effects <- function(fit, sd) {
  cluster <- as.integer(getME(fit, "flist")$g)
  matrix(rnorm(max(cluster) * length(sd), 0, rep(sd, each = max(cluster))), max(cluster))[cluster, ]
}

# A replicate's cluster j is not the real cluster j, so its mode is of no use. Draw the real cluster's effect
# given its observed rows, at the replicate's parameters: normal about the mode, as ranef() has it.
existing_effects <- function(fit, fixed, sd, sigma) {
  cluster <- as.integer(getME(fit, "flist")$g)
  precision <- outer(weights(fit), 1 / sigma^2)
  prior <- rep(1 / pmax(sd, 1e-8)^2, each = max(cluster))
  mode <- matrix(0, max(cluster), length(sd))
  for (iteration in 1:50) {
    mean <- family(fit)$linkinv(fixed + mode[cluster, ])
    information <- rowsum(precision * family(fit)$variance(mean), cluster) + prior
    step <- (rowsum(precision * (getME(fit, "y") - mean), cluster) - prior * mode) / information
    mode <- mode + pmin(pmax(step, -0.5), 0.5)
    if (max(abs(step), na.rm = TRUE) < 1e-6) break
  }
  (mode + rnorm(length(mode)) / sqrt(information))[cluster, ]
}

boot_draws <- function(fit, n_boot) {
  parameters <- function(refit) c(getME(refit, "theta") * sigma(refit), sigma(refit), fixef(refit))
  replicates <- bootMer(fit, parameters, nsim = n_boot)$t
  sd <- replicates[, 1]
  sigma <- replicates[, 2]
  fixed <- getME(fit, "X") %*% t(replicates[, -(1:2)]) + getME(fit, "offset")
  c(
    add_noise(fit, fixed + existing_effects(fit, fixed, sd, sigma), sigma),
    add_noise(fit, fixed + new_effects(fit, sd), sigma)
  )
}

# predictInterval leaves out the offset and a new cluster's effect. Its own noise is right for Gaussian models only.
mertools_draws <- function(fit, data, n_boot) {
  both <- rbind(data, transform(data, g = paste("new", g)))
  answer <- predictInterval(fit, both, n.sims = n_boot, include.resid.var = isLMM(fit), returnSims = TRUE)
  eta <- attr(answer, "sim.results") + getME(fit, "offset")
  existing <- seq_len(nrow(data))
  sd <- rep(getME(fit, "theta") * sigma(fit), n_boot)
  eta <- cbind(eta[existing, ], eta[-existing, ] + new_effects(fit, sd))
  if (isLMM(fit)) c(eta) else add_noise(fit, eta, 1)
}

run_job <- function(job) {
  set.seed(job$seed)
  data <- read.csv(job$path, colClasses = c(g = "character"))
  fit <- fit_model(as.formula(job$formula), job$family, data)
  draws <- c(boot_draws(fit, job$n_boot), mertools_draws(fit, data, job$n_boot))
  draft <- paste0(job$out, ".draft")
  writeBin(as.double(draws), draft, size = 4)
  file.rename(draft, job$out)
}

jobs <- read.csv(commandArgs(trailingOnly = TRUE))
for (i in seq_len(nrow(jobs))) {
  seconds <- system.time(suppressWarnings(suppressMessages(run_job(jobs[i, ]))))[["user.self"]]
  message(sprintf("R: data set %d of %d, %s, %.1f CPU seconds", i, nrow(jobs), jobs$family[i], seconds))
}
