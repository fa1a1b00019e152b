# The CPU seconds that glmmTMB takes to fit a drifting panel's true model once, with no standard errors.
suppressWarnings(suppressMessages(library(glmmTMB)))
panel <- read.csv(commandArgs(TRUE)[1])
panel[c("g", "year", "row")] <- lapply(panel[c("g", "year", "row")], factor)
model <- y ~ x + (1 | g) + (1 | year) + ar1(0 + year | g) + (1 | row)
spent <- system.time(suppressWarnings(glmmTMB(model, panel, family = poisson, se = FALSE)))
cat(sum(spent[c("user.self", "sys.self")]))
