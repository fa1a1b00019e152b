# Fits one model, given as the arguments of bootcover.fit, with the R package whose likelihood is the same:
# lme4 for Gaussian models and quadrature, nlme for structured residuals, glmmTMB for Laplace and AR(1).

block <- function(group, sd, corr) list(group = group, sd = I(unname(sd)), corr = I(corr[lower.tri(corr)]))

described <- function(package, fit, coef, covariance, random, loglik = logLik(fit)) {
  list(
    source = paste(package, packageVersion(package)), coef = as.list(coef),
    se = I(unname(sqrt(diag(as.matrix(covariance))))), random = unname(random), loglik = as.numeric(loglik)
  )
}

blocks <- function(covariances) {
  Map(\(name, v) {
    sd <- attr(v, "stddev")
    corr <- attr(v, "correlation")
    group <- sub("\\.[0-9]+$", "", name)
    if (identical(names(attr(v, "blockCode")), "ar1")) {
      return(list(group = group, sd = I(unname(sd[1])), corr = I(if (length(corr) > 1) corr[2, 1] else corr[1])))
    }
    block(group, sd, corr)
  }, names(covariances), covariances)
}

r_family <- function(case) {
  switch(case$family,
    gaussian = gaussian(), poisson = poisson(), gamma = Gamma("log"), negative_binomial = glmmTMB::nbinom2(),
    binomial = binomial(if (is.null(case$link)) "logit" else case$link)
  )
}

with_lmer <- function(case, arguments) {
  control <- lme4::lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10))
  fit <- do.call(lme4::lmer, c(arguments, REML = !isFALSE(case$reml), list(control = control)))
  c(described("lme4", fit, lme4::fixef(fit), vcov(fit), blocks(lme4::VarCorr(fit))), sigma = sigma(fit))
}

with_quadrature <- function(case, arguments) {
  control <- lme4::glmerControl("bobyqa", tolPwrss = 1e-12)
  fit <- do.call(lme4::glmer, c(arguments, list(family = r_family(case), nAGQ = case$quadrature, control = control)))
  y <- lme4::getME(fit, "y")
  trials <- weights(fit)
  # With quadrature lme4 leaves out the saturated model's log-likelihood.
  saturated <- if (case$family == "poisson") dpois(y, y, TRUE) else dbinom(round(y * trials), trials, y, TRUE)
  described("lme4", fit, lme4::fixef(fit), vcov(fit), blocks(lme4::VarCorr(fit)), logLik(fit) + sum(saturated))
}

with_tmb <- function(case, arguments) {
  gaussian <- case$family == "gaussian"
  # glmmTMB reads `||` as one diagonal block; lme4's expansion gives a block for each term.
  arguments$formula[[3]] <- lme4::expandDoubleVerts(arguments$formula[[3]])
  fit <- do.call(glmmTMB::glmmTMB, c(arguments, list(family = r_family(case), REML = gaussian && !isFALSE(case$reml))))
  scale <- switch(case$family,
    gaussian = list(sigma = sigma(fit)), negative_binomial = list(shape = sigma(fit)), gamma = list(shape = sigma(fit)^-2)
  )
  random <- blocks(glmmTMB::VarCorr(fit)$cond)
  c(described("glmmTMB", fit, glmmTMB::fixef(fit)$cond, vcov(fit)$cond, random, -fit$fit$objective), scale)
}

# Handles one grouping factor, and a dispersion formula whose columns each scale the residual sd.
with_nlme <- function(case, arguments) {
  data <- arguments$data
  bar <- lme4::findbars(arguments$formula)[[1]]
  control <- nlme::lmeControl(msMaxIter = 500, msTol = 1e-12)
  if (is.null(case$dispersion)) {
    variance <- nlme::varFixed(reformulate(case$known_variance))
    control$sigma <- 1
  } else {
    columns <- model.matrix(as.formula(case$dispersion), data)
    scaling <- paste0("scaling", seq_len(ncol(columns) - 1))
    data[scaling] <- columns[, -1]
    variance <- do.call(nlme::varComb, lapply(scaling, \(name) nlme::varExp(form = reformulate(name))))
  }
  fit <- do.call(nlme::lme, list(
    lme4::nobars(arguments$formula), data, as.formula(call("~", bar)), weights = variance,
    method = if (isFALSE(case$reml)) "ML" else "REML", control = control
  ))
  covariance <- unclass(nlme::getVarCov(fit))
  random <- list(block(deparse(bar[[3]]), sqrt(diag(covariance)), cov2cor(covariance)))
  result <- described("nlme", fit, nlme::fixef(fit), vcov(fit), random)
  if (!is.null(case$dispersion)) {
    result$log_sigma_coef <- as.list(setNames(c(log(fit$sigma), coef(fit$modelStruct$varStruct)), colnames(columns)))
  }
  result
}

describe_fit <- function(case, data) {
  arguments <- list(formula = as.formula(case$formula), data = data)
  if (!is.null(case$weights)) arguments$weights <- data[[case$weights]]
  if (!is.null(case$dispersion) || !is.null(case$known_variance)) return(with_nlme(case, arguments))
  if (!is.null(case$quadrature)) return(with_quadrature(case, arguments))
  if (case$family == "gaussian" && !grepl("ar1(", case$formula, fixed = TRUE)) return(with_lmer(case, arguments))
  with_tmb(case, arguments)
}

write_fits <- function(fits, path) {
  lines <- vapply(fits, jsonlite::toJSON, "", auto_unbox = TRUE, digits = 8)
  writeLines(c("[", paste(lines, collapse = ",\n"), "]"), path)
}

# For the scripts that simulate. One normal vector per cluster, multiplied into the columns of `design`.
effect <- function(cluster, design, sd, corr = diag(length(sd))) {
  cluster <- factor(cluster)
  draws <- matrix(rnorm(nlevels(cluster) * length(sd)), ncol = length(sd)) %*% chol(corr * outer(sd, sd))
  rowSums(design * draws[as.integer(cluster), , drop = FALSE])
}
decaying <- function(k, rho) rho^abs(outer(1:k, 1:k, "-"))
