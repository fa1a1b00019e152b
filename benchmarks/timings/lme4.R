# Times lme4 on each job of a JSON file, and prints CPU seconds per replicate and log-likelihoods as JSON.
suppressMessages(library(lme4))

cpu <- function() sum(proc.time()[c("user.self", "sys.self")])

fit_parent <- function(job, data, ...) {
  # do.call stores values in the fit's call, which bootMer and glmer.nb evaluate again elsewhere.
  model <- list(formula = as.formula(job$formula), data = data)
  if (job$family == "gaussian") return(do.call("lmer", c(model, list(control = lmerControl(...)))))
  model$control <- glmerControl(...)
  if (job$family == "negative_binomial") return(do.call("glmer.nb", model))
  do.call("glmer", c(model, family = job$family, nAGQ = job$quadrature))
}

# lme4's fastest settings, on our responses.
time_refit <- function(job, data) {
  parent <- fit_parent(job, data, optimizer = "nloptwrap", calc.derivs = FALSE)
  responses <- as.matrix(read.csv(job$responses, header = FALSE))
  trials <- weights(parent)
  counted <- startsWith(job$formula, "cbind")
  loglik <- c()
  started <- cpu()
  for (k in seq_len(nrow(responses))) {
    y <- unname(responses[k, ])
    loglik[k] <- logLik(refit(parent, if (counted) cbind(y, trials - y) else y))
    # With quadrature lme4 leaves out the saturated model's log-likelihood.
    if (job$quadrature > 1) loglik[k] <- loglik[k] + sum(dbinom(y, trials, y / trials, log = TRUE))
    if (cpu() - started > job$budget) break
  }
  list(seconds = (cpu() - started) / length(loglik), loglik = I(loglik))
}

# bootMer as it comes, predicting each cluster's total.
time_bootmer <- function(job, data) {
  parent <- fit_parent(job, data)
  totals <- function(fit) drop(rowsum(fitted(fit) * weights(fit), data[[job$by]]))
  count <- 1
  repeat {
    started <- cpu()
    bootMer(parent, totals, nsim = count, seed = 1)
    spent <- cpu() - started
    if (spent > job$budget / 2) return(list(seconds = spent / count, loglik = I(rep(NA, count))))
    count <- ceiling(count * job$budget / max(spent, 0.01))
  }
}

results <- lapply(jsonlite::read_json(commandArgs(TRUE)), function(job) {
  data <- read.csv(job$data, stringsAsFactors = TRUE)
  suppressMessages(suppressWarnings(if (is.null(job$responses)) time_bootmer(job, data) else time_refit(job, data)))
})
cat(jsonlite::toJSON(results, auto_unbox = TRUE, digits = 10, na = "null"))
