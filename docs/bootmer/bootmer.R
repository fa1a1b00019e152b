# Percentile intervals from lme4's bootMer, for the exported data sets of study.toml.
# Usage: Rscript bootmer.R FOLDER OUT.csv
library(lme4)

arguments <- commandArgs(trailingOnly = TRUE)
read <- function(name) read.csv(file.path(arguments[1], name))
study <- read("index.csv")[1, ]
data <- read(study$data)
rows <- subset(read(study$newdata), target == "new")
set.seed(1)

# A refit's slope and sd, and a draw of each new site's total under its estimates.
statistics <- function(fit) {
  sd <- attr(VarCorr(fit)$site, "stddev")
  effects <- rnorm(max(rows$unit) + 1, 0, sd)[rows$unit + 1]
  outcomes <- rnorm(nrow(rows), fixef(fit)[1] + fixef(fit)[2] * rows$x + effects, sigma(fit))
  unname(c(fixef(fit)["x"], sd, tapply(outcomes, rows$unit, sum)))
}

intervals <- function(one) {
  fit <- lmer(study$formula, one, control = lmerControl(calc.derivs = FALSE))
  boot <- bootMer(fit, statistics, nsim = study$n_boot)
  limits <- apply(boot$t, 2, quantile, (1 + c(-1, 1) * study$level) / 2, type = 6, na.rm = TRUE)
  units <- sort(unique(rows$unit))
  data.frame(
    dataset = one$dataset[1],
    target = c("x", "site sd", rep("new", length(units))),
    unit = c(NA, NA, units),
    lower = limits[1, ],
    upper = limits[2, ],
    estimate = c(boot$t0[1:2], rep(NA, length(units)))
  )
}

write.csv(do.call(rbind, suppressMessages(lapply(split(data, data$dataset), intervals))), arguments[2])
