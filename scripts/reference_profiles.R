# Writes tests/inference/r_profiles/: simulated tables, with lme4's profile intervals and likelihood ratios.
# Run from the root of the checkout: Rscript scripts/reference_profiles.R
suppressMessages(library(lme4))
set.seed(1)
folder <- "tests/inference/r_profiles"
dir.create(folder, showWarnings = FALSE)
d <- expand.grid(h = 1:6, g = 1:10)
d$x <- round(rnorm(60, 0.5), 2)
d$w <- d$g %% 2
u <- rnorm(10)[d$g]
d$y <- round(1 + d$x + 2 * u + (1.2 * rnorm(10)[d$g] + 0.4 * u) * d$x + rnorm(6)[d$h] + rnorm(60, 0, 0.7), 3)
d$flat <- round(d$x + rnorm(60), 3)
d$count <- rpois(60, exp(1 + 0.3 * d$x + 0.6 * u))
d$k <- rbinom(60, 12, plogis(-0.5 + 0.3 * d$x + 0.8 * u))
write.csv(d, file.path(folder, "data.csv"), row.names = FALSE)

exact <- glmerControl(tolPwrss = 1e-13, optimizer = "bobyqa")
cases <- list(
  c("y ~ x + w + (1 | g)", "gaussian"), c("flat ~ x + (1 | g)", "gaussian"),
  c("y ~ x + (1 | g) + (1 | h)", "gaussian"), c("y ~ x + (x | g)", "gaussian"),
  c("count ~ x + w + (1 | g)", "poisson"), c("cbind(k, 12 - k) ~ x + (1 | g)", "binomial")
)
rows <- lapply(cases, function(case) {
  formula <- as.formula(case[1])
  fit <- if (case[2] == "gaussian") lmer(formula, d) else glmer(formula, d, case[2], control = exact)
  limits <- confint(profile(fit, signames = FALSE, alphamax = 0.02, delta = 0.2))
  data.frame(formula = case[1], family = case[2], parameter = rownames(limits), lower = limits[, 1], upper = limits[, 2])
})
write.csv(do.call(rbind, rows), file.path(folder, "limits.csv"), row.names = FALSE)

# lme4's own examples, at its default settings: the limits that its users have seen.
examples <- list(
  c("Dyestuff2", "Yield ~ 1 + (1 | Batch)"), c("sleepstudy", "Reaction ~ Days + (Days | Subject)"),
  c("Penicillin", "diameter ~ 1 + (1 | plate) + (1 | sample)"), c("Pastes", "strength ~ 1 + (1 | batch/cask)"),
  c("cbpp", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)")
)
rows <- lapply(examples, function(case) {
  family <- if (case[1] == "cbpp") "binomial" else "gaussian"
  formula <- as.formula(case[2])
  fit <- if (family == "gaussian") lmer(formula, get(case[1])) else glmer(formula, get(case[1]), family)
  limits <- confint(fit, signames = FALSE)
  data.frame(
    data = tolower(case[1]), formula = case[2], family = family,
    parameter = rownames(limits), lower = limits[, 1], upper = limits[, 2]
  )
})
write.csv(do.call(rbind, rows), file.path(folder, "examples.csv"), row.names = FALSE)
print(anova(lmer(y ~ x + (1 | g), d), lmer(y ~ x + w + (1 | g), d), lmer(y ~ x + w + (x | g), d)), digits = 9)
