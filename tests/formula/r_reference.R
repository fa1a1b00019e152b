# Writes r_reference.json: R's model matrices and lme4's random terms for a small simulated table.
# Run from this folder: Rscript r_reference.R
suppressMessages({library(splines); library(lme4)})
invisible(Sys.setlocale("LC_COLLATE", "C.UTF-8"))
icuSetCollate(locale = "en_US")
set.seed(1)
table_of <- function(n, spread) data.frame(
  y = round(rnorm(n), 2), x = round(rnorm(n, sd = spread), 2), z = round(runif(n, 1, 9), 1),
  k = sample(rep_len(c(2, 10, 1), n)), f = sample(rep_len(c("b", "C", "a"), n)),
  h = sample(rep_len(c("no", "yes"), n)), t = sample(rep_len(c(TRUE, FALSE), n)),
  `body mass` = round(runif(n, 1, 3), 2), body.len = round(runif(n, 1, 3), 2),
  g = rep_len(1:4, n), u = rep_len(c("p", "q", "r"), n), v = rep(1:2, each = n / 2), check.names = FALSE)
fitted <- table_of(36, 1)
new <- table_of(6, 3)

fixed <- c(
  "x + f", "0 + f + h", "x * f - 1", "f:h", "0 + f:h", "x:f", "0 + x + x:f", "h:f + f", "f/x", "f/h", "x %in% f",
  "(x + z + h)^2", "f * h * x - f:h:x", "(x + z) * (h + t)", "(x + h)/t", "x:z + x:h", "0 + x:h + t", "z:x + x + z",
  "-1 + t", "factor(k) * x", "I(k^2) + I(x/10) + I(2*x-z^-1) + I(-x^2) + I(k %% 2) + I(z*1e-6*100000)",
  "I(x > 0) + I(f == 'a') + I(k %in% c(1, 2)) + I(!t & z >= 5)", "log(`body mass`) + sqrt(body.len) + `body mass`",
  "poly(x, 3)", "poly(x, 2):h + poly(z, 1)", "poly(x, degree = 2, raw = TRUE)", "scale(x) + scale(z, scale = FALSE)",
  "ns(x, 3)", "ns(x, df = 1)", "ns(x, knots = c(-0.5, 0.5), Boundary.knots = c(-1, 1))", "bs(x)", "bs(x, df = 5)",
  "bs(x, knots = 0, degree = 1)", "relevel(factor(f), ref = 'C')", "factor(f, levels = c('C', 'b', 'a'))",
  "interaction(h, t)", "cut(x, c(-Inf, -0.25, 0.5, Inf))", "ifelse(z > 5, x, 0) + pmax(z - 4, 0) + log(z, 2)",
  "sin(2*pi*z/12) + as.numeric(t)", "x + I(2 * x) + z + I(x + z) + f")
random <- c("(x | g)", "(x + z || g)", "(0 + h | g)", "(h || g)", "(1 | g:u)", "(1 | g/u)", "(1 | v/g/u)", "(x || g/v)")

text <- function(items) paste0("[", paste(encodeString(items, quote = '"'), collapse = ", "), "]")
numbers <- function(items) paste0("[", paste(signif(items, 10), collapse = ","), "]")
columns <- function(table) paste0("{", paste0('"', names(table), '": ', sapply(table, function(column)
  if (is.character(column)) text(column) else if (is.logical(column)) tolower(gsub('"', "", text(paste(column))))
  else numbers(column)), collapse = ",\n"), "}")
# A column is kept as one weighted sum of its rows, which any wrong entry changes.
digest <- function(matrix) numbers(sqrt(seq_len(nrow(matrix))) %*% matrix)

matrices <- sapply(fixed, function(terms) {
  model <- lm(as.formula(paste("y ~", terms)), fitted)
  frozen <- delete.response(terms(model))
  later <- model.matrix(frozen, suppressWarnings(model.frame(frozen, new, xlev = model$xlevels)))
  kept <- !is.na(coef(model))
  sprintf('"%s": {"names": %s, "aliased": %s, "fitted": %s, "new": %s}', terms, text(names(kept)[kept]),
          text(names(kept)[!kept]), digest(model.matrix(model)[, kept, drop = FALSE]), digest(later[, kept, drop = FALSE]))
})
unchecked <- lmerControl(check.nobs.vs.nRE = "ignore", check.nobs.vs.nlev = "ignore")
blocks <- sapply(random, function(terms) {
  parts <- lFormula(as.formula(paste("y ~", terms)), fitted, control = unchecked)$reTrms
  sprintf('"%s": [%s]', terms, paste(sprintf('["%s", %s, %d]', names(parts$cnms), sapply(parts$cnms, text),
          sapply(parts$flist[attr(parts$flist, "assign")], nlevels)), collapse = ", "))
})
words <- c("b", "A", "a", "B", "10", "2", "a b", "a_b", "a-b", "a.b", "ab", "Ab", "3+", "3", "<1", "\u00e9a", "eb", "ea", "Z")
writeLines(sprintf('{"fitted": %s,\n"new": %s,\n"sorted": %s,\n"fixed": {\n%s},\n"random": {\n%s}}', columns(fitted),
  columns(new), paste0('["', paste(sort(words), collapse = '", "'), '"]'), paste(matrices, collapse = ",\n"),
  paste(blocks, collapse = ",\n")), "r_reference.json", useBytes = TRUE)
