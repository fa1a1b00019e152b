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
  "sin(2*pi*z/12) + as.numeric(t)", "x + I(2 * x) + z + I(x + z) + f",
  # A bracket is a set of terms, and a 0 or a 1 anywhere sets the intercept.
  "f - (z - x)", "f + z + x - (z - x)", "f + x + (z - x)", "f + x + -x", "0 + f - (x - 1)", "f - (x + 1)", "(f + 0)/x",
  "(1 + x) * f", "(x - 1) * f", "f:(1 + x)", "(1 + x + z)^2", "x %in% (h + t)", "x * (z - h)", "(x + z + h + k)^3",
  "splines::ns(x, 2) + stats::poly(z, 2)", "dummy(f, 'b') + x:lme4::dummy(k)", "dummy(f, c('C', 'a'))",
  "C(factor(f), sum) * x", "0 + C(factor(f), contr.sum)", "C(factor(k), 'contr.helmert'):x + x", "C(factor(f), SAS)",
  "C(factor(f), treatment, base = 2)", "C(factor(f), poly) * h", "ordered(k)", "ordered(u):x", "as.ordered(g) * h",
  "ordered(f, levels = c('b', 'C', 'a'))", "factor(k, ordered = T)", "factor(k, labels = c('s', 'm', 's'))",
  "factor(g, levels = 4:1, labels = c('d', 'c', 'b', 'a'))", "as.character(k) + as.logical(v - 1)",
  "cut(z, seq(0, 10, by = 2.5), right = FALSE, include.lowest = TRUE)", "cut(z, 0:3 * 3, labels = FALSE)",
  "cut(z, c(0, 3, 6, 9), c('lo', 'mid', 'hi'), ordered_result = TRUE)", "interaction(h, t, sep = '_', drop = TRUE)",
  "ifelse(z > 6, 'hi', ifelse(z > 3, 'mid', 'lo'))", "0 + ifelse(x > 0, t, !t)", "I(t %in% 1)", "I(t %in% c(0, 2))",
  "I(v %in% TRUE)", "I(t %in% 'TRUE')", "I(k %in% 2:10)", "atan(x) + trunc(z) + cosh(x)")
# These learn from the rows that they are given, so R's answer for new rows would be another.
learning <- c("cut(x, 3)", "cut(z, 4, right = FALSE, dig.lab = 2)", "cut(z, quantile(z), include.lowest = TRUE)",
  "I(z > quantile(z, 0.3)) + I(x/sum(z)/var(x))", "ns(x, knots = quantile(x, 1:2/3))")
edges <- c(10^(-5:15), 2^(1:30), 3^(1:6), 5^(1:4), seq(5, 1195, 10) / 1000, seq(5, 995, 10) / 100, seq(5, 995, 10))
at_edges <- c("floor(log(x, 10))", "ceiling(log(x, base = 2))", "round(x)", "round(x, 1)", "round(-x, 2)", "round(x, -1)",
  "as.numeric((x + 0.1) %in% c(0.15, 0.25, 0.45))")
random <- c("(x | g)", "(x + z || g)", "(0 + h | g)", "(h || g)", "(1 | g:u)", "(1 | g/u)", "(1 | v/g/u)", "(x || g/v)")

text <- function(items) paste0("[", paste(encodeString(items, quote = '"'), collapse = ", "), "]")
numbers <- function(items) paste0("[", paste(signif(items, 10), collapse = ","), "]")
columns <- function(table) paste0("{", paste0('"', names(table), '": ', sapply(table, function(column)
  if (is.character(column)) text(column) else if (is.logical(column)) tolower(gsub('"', "", text(paste(column))))
  else numbers(column)), collapse = ",\n"), "}")
# A column is kept as one weighted sum of its rows, which any wrong entry changes.
digest <- function(matrix) numbers(sqrt(seq_len(nrow(matrix))) %*% matrix)

matrices <- sapply(c(fixed, learning), function(terms) {
  if (terms %in% learning) new <- fitted
  model <- lm(as.formula(paste("y ~", terms)), fitted)
  frozen <- delete.response(terms(model))
  later <- model.matrix(frozen, suppressWarnings(model.frame(frozen, new, xlev = model$xlevels)), model$contrasts)
  kept <- !is.na(coef(model))
  sprintf('"%s": {"names": %s, "aliased": %s, "fitted": %s, "new": %s}', terms, text(names(kept)[kept]),
          text(names(kept)[!kept]), digest(model.matrix(model)[, kept, drop = FALSE]),
          if (terms %in% learning) "null" else digest(later[, kept, drop = FALSE]))
})
unchecked <- lmerControl(check.nobs.vs.nRE = "ignore", check.nobs.vs.nlev = "ignore")
blocks <- sapply(random, function(terms) {
  parts <- lFormula(as.formula(paste("y ~", terms)), fitted, control = unchecked)$reTrms
  sprintf('"%s": [%s]', terms, paste(sprintf('["%s", %s, %d]', names(parts$cnms), sapply(parts$cnms, text),
          sapply(parts$flist[attr(parts$flist, "assign")], nlevels)), collapse = ", "))
})
exactly <- function(items) paste0("[", paste(sprintf("%.17g", items), collapse = ","), "]")
rounded <- sapply(at_edges, function(code) sprintf('"%s": %s', code, numbers(eval(parse(text = code), list(x = edges)))))
words <- c("b", "A", "a", "B", "10", "2", "a b", "a_b", "a-b", "a.b", "ab", "Ab", "3+", "3", "<1", "\u00e9a", "eb", "ea", "Z")
writeLines(sprintf('{"fitted": %s,\n"new": %s,\n"sorted": %s,\n"fixed": {\n%s},\n"random": {\n%s},\n"edges": %s,\n"at_edges": {\n%s}}',
  columns(fitted), columns(new), paste0('["', paste(sort(words), collapse = '", "'), '"]'), paste(matrices, collapse = ",\n"),
  paste(blocks, collapse = ",\n"), exactly(edges), paste(rounded, collapse = ",\n")), "r_reference.json", useBytes = TRUE)
