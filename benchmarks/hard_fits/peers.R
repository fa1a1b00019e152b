# The log-likelihood that R reaches under default settings: lmer where it applies, and otherwise glmmTMB, whose
# Laplace approximation is bootcover's in every family.
#   Rscript peers.R JOBS.csv
# A job has a data set's CSV `path`, its `formula`, `family` and `reml`, and the file `out`. NaN is a failure.
suppressMessages({
  library(lme4)
  library(glmmTMB)
})

families <- list(
  gaussian = gaussian(), binomial = binomial(), poisson = poisson(),
  negative_binomial = nbinom2(), gamma = Gamma("log")
)

reached <- function(job) {
  data <- read.csv(job$path)
  formula <- as.formula(job$formula)
  reml <- as.logical(job$reml)
  if (job$family == "gaussian" && !grepl("ar1", job$formula)) {
    return(as.numeric(logLik(lmer(formula, data, REML = reml))))
  }
  fit <- glmmTMB(formula, data, families[[job$family]], REML = reml, se = FALSE)
  if (job$family == "gamma" && fit$fit$par[["betadisp"]] > log(1e9)) {
    return(NaN) # its objective there is rounding error, and can exceed the exact limit
  }
  -fit$fit$objective # logLik() would hide the value of a fit at a boundary
}

jobs <- read.csv(commandArgs(TRUE)[1])
for (index in seq_len(nrow(jobs))) {
  job <- jobs[index, ]
  value <- tryCatch(suppressMessages(suppressWarnings(reached(job))), error = function(e) NaN)
  writeLines(sprintf("%.8f", value), job$out)
}
