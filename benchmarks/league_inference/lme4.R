# lme4's side of the league's section `lme4`. Arguments: the job, the data sets, the family, a count, the output.
suppressMessages(library(lme4))
arguments <- commandArgs(trailingOnly = TRUE)
sets <- read.csv(arguments[2])
count <- as.integer(arguments[4])
set.seed(1)
quietly <- function(code) suppressMessages(suppressWarnings(code))
fit <- function(formula, d, ...) {
  if (arguments[3] == "gaussian") lmer(formula, d, ...) else glmer(formula, d, arguments[3])
}

limits <- function(d, method) {
  model <- fit(y ~ x + w + (1 | g), d)
  found <- tryCatch(
    confint(model, c(".sig01", "w"), method = method, nsim = count, quiet = TRUE),
    error = function(e) matrix(NA, 2, 2)
  )
  data.frame(dataset = d$dataset[1], parameter = c("sd((Intercept) | g)", "w"), lower = found[, 1], upper = found[, 2])
}

seconds_per_replicate <- function(d) {
  null <- fit(y ~ x + (1 | g), d, REML = FALSE)
  larger <- fit(y ~ x + w + (1 | g), d, REML = FALSE)
  ratio <- function(y) logLik(refit(larger, y)) - logLik(refit(null, y))
  ratio(d$y)
  data.frame(seconds = sum(system.time(sapply(simulate(null, count), ratio))[1:2]) / count)
}

result <- quietly(if (arguments[1] == "speed") {
  seconds_per_replicate(sets)
} else {
  do.call(rbind, lapply(split(sets, sets$dataset), limits, arguments[1]))
})
write.csv(result, arguments[5], row.names = FALSE)
