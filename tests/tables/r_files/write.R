# Writes the data files of this folder. Run from it, with haven, bit64, zoo and jsonlite: Rscript write.R
plots <- data.frame(
  id = c("007", "7", "Zo\u00eb", NA), n = c(1L, NA, 3L, 4L), x = c(1.5, NA, -2.25, 0), ok = c(TRUE, NA, FALSE, TRUE),
  soil = factor(c("sand", "clay", NA, "loam"), c("sand", "loam", "clay")),
  state = factor(c("sick", "healthy", "sick", "sick"), c("sick", "healthy")),
  day = as.Date(c("2020-01-13", NA, "1969-12-31", "2020-03-01")),
  time = as.POSIXct(c("2020-01-01", "2020-07-01", NA, "2020-07-02"), tz = "Europe/Berlin"), g = c(1, 1, 2, 2))
tibble <- structure(plots, class = c("tbl_df", "tbl", "data.frame"))
saveRDS(tibble, "plots.rds")
sites <- data.frame(site = 1:2)
note <- "no table"
save(plots, sites, note, file = "survey.RData")
saveRDS(note, "note.rds")

# A column of each class, and in classes.json what R itself takes it for.
library(haven)
library(bit64)
library(zoo)
n <- c(3, NA, 1, 2)
moments <- as.POSIXct("2020-03-29 00:30:15", tz = "Europe/Berlin") + 86400 * 40 * n
classes <- data.frame(row.names = letters[1:4], sequence = 1:4, from_whole = as.character(c(1e5L, NA, -7L, 123456L)))
classes$from_real <- as.character(c(0.1 + 0.2, NA, 1e5, 1234567.5))
classes$sorted <- sort(c(4.5, 1, 3, 2))
classes$series <- ts(n, start = 2001, frequency = 4)
classes$scaled <- scale(n)
classes$means <- tapply(n, 1:4, mean)
classes$as_is <- I(n)
classes$long <- as.integer64(c("9007199254740993", NA, "9007199254740992", "-5"))
classes$latin <- iconv(c("Zo\u00eb", NA, "a b?\\", "\u00e5"), "UTF-8", "latin1")
classes$with_na <- addNA(factor(c("b", NA, "a", "b")))
classes$day <- as.Date("1969-12-29") + n
classes$moment <- moments
classes$calendar <- as.POSIXlt(moments)
classes$month <- as.yearmon("2019-10") + n / 12
classes$quarter <- as.yearqtr("2019 Q2") + n / 4
classes$weeks <- as.difftime(n + 0.5, units = "weeks")
classes$minutes <- as.difftime(n, units = "mins")
classes$clock <- hms::hms(hours = n)
classes$labelled <- labelled(n, c(low = 1, mid = 2, high = 3))
classes$declared <- labelled_spss(c(1, 99, -2, 4), c(refused = 99), na_values = 99, na_range = c(-Inf, -1))
classes$declared_whole <- labelled_spss(c(1L, 9L, NA, 4L), na_values = 9L)
classes$declared_text <- labelled_spss(c("a", "?", NA, "b"), na_values = "?")
shown <- function(x) {
  if (inherits(x, c("yearmon", "yearqtr"))) x <- zoo::as.Date(x)
  if (inherits(x, "difftime")) return(NULL)
  if (is.factor(x)) return(ifelse(is.na(as.character(x)), "<NA>", as.character(x)))
  as.character(if (is.labelled(x)) zap_labels(x) else x)
}
counted <- function(x) if (typeof(x) == "double" && !inherits(x, c("POSIXt", "integer64"))) as.numeric(zap_labels(x))
jsonlite::write_json(
  list(labels = Filter(length, lapply(classes, shown)), numbers = Filter(length, lapply(classes, counted))),
  "classes.json", digits = NA, na = "null")
# Turning them to text has expanded these two, which R otherwise stores as a recipe.
classes$from_whole <- as.character(c(1e5L, NA, -7L, 123456L))
classes$from_real <- as.character(c(0.1 + 0.2, NA, 1e5, 1234567.5))
classes$metres <- structure(n, class = "units")
classes$fiscal <- structure(n, class = c("fiscal_date", "Date"))
classes$basis <- cbind(n, n^2)
classes$nested <- list(1, 2:3, NULL, "a")
classes$bytes <- as.raw(1:4)
classes$complex <- n + 1i
saveRDS(classes, "classes.rds")
saveRDS(classes, "classes-text.rds", ascii = TRUE, compress = "bzip2")
saveRDS(classes, "classes-version-2.rds", version = 2, compress = "xz")
writeBin(serialize(classes, NULL, xdr = FALSE), "classes-native.rds")

# Factors with contrasts and levels of their own, and in factors.json R's model matrices.
set.seed(1)
factors <- data.frame(g = rep(1:4, 6), x = round(rnorm(24), 2), f = factor(sample(rep(c("c", "a", "d", "b"), 6)), c("c", "a", "d", "b")))
factors <- within(factors, {
  summed <- C(f, contr.sum)
  named <- f
  contrasts(named) <- "contr.helmert"
  own <- C(f, cbind(ends = c(1, 0, 0, -1), middle = c(0, 2, -1, -1)), 2)
  based <- C(f, contr.treatment, base = 3)
  unknown <- f
  attr(unknown, "contrasts") <- "contr.sdif"
  gap <- ifelse(f == "d", NA, x)
  reversed <- factor(rbinom(24, 1, 0.5), c(1, 0))
  state <- factor(ifelse(f == "d", "unsure", ifelse(reversed == 1, "sick", "healthy")), c("sick", "unsure", "healthy"))
})
saveRDS(factors, "factors.rds")
formulas <- c(
  "reversed ~ summed", "reversed ~ named * x", "reversed ~ own + x:own", "reversed ~ based", "reversed ~ 0 + summed",
  "reversed ~ factor(summed)", "reversed ~ relevel(summed, 'a')", "reversed ~ C(summed, helmert)",
  "reversed ~ summed + gap", "state ~ gap")
jsonlite::write_json(sapply(formulas, simplify = FALSE, function(formula) {
  fit <- suppressWarnings(glm(as.formula(formula), binomial, factors, x = TRUE))
  list(names = colnames(fit$x), x = unname(fit$x), y = unname(fit$y))
}), "factors.json", digits = NA)

# What save.image() leaves after an analysis.
workspace <- new.env()
local(envir = workspace, {
  visits <- factors[c("g", "x")]
  model <- glm(x ~ g, data = visits)
  helper <- compiler::cmpfun(function(a, ...) if (a > 1) sapply(a, function(b) b + a)[[1]] else function() a)
  promise <- helper(1 + 0)
  others <- list(as.raw(1), sum, baseenv(), .BaseNamespaceEnv, quote(a + b), new("externalptr"), Matrix::Diagonal(2))
  for (k in 1:1200) assign(paste0("v", k), k)
})
save(list = sort(ls(workspace), decreasing = TRUE), envir = workspace, file = "workspace.RData", compress = "xz")

# Stata's and SPSS's formats for times, as another program than our reader writes them.
formatted <- function(x, format, program) `attr<-`(x, paste0("format.", program), format)
counts <- c(tw = 3171, tm = 731, tq = 243, th = 121, ty = 2020, tdDD_NN_CCYY = 22280, tcHH_MM = 1924993800000, tb = 5)
write_dta(as.data.frame(Map(function(count, name) {
  formatted(count + c(0, NA, 1), paste0("%", name, if (name == "tb") "cal"), "stata")
}, counts, names(counts))), "times.dta")
seconds <- as.numeric(as.POSIXct(c("2020-11-17 08:30", NA), tz = "UTC")) - as.numeric(as.POSIXct("1582-10-14", tz = "UTC"))
spss <- sapply(c("MOYR8", "QYR8", "EDATE10", "DATETIME20"), function(format) formatted(seconds, format, "spss"), simplify = FALSE)
write_sav(as.data.frame(c(spss, list(TIME8 = formatted(c(97200, NA), "TIME8", "spss"), MONTH3 = formatted(c(11, NA), "MONTH3", "spss")))), "times.sav")
