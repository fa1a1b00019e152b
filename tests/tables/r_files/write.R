# Writes the data files of this folder. Run from it: Rscript write.R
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
