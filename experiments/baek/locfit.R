# locfit's Poisson default on each table that study.py sends.
suppressMessages({ library(locfit); library(jsonlite) })
files <- commandArgs(trailingOnly = TRUE)
job <- fromJSON(files[1])
options(warn = -1)
smooth <- function(counts) tryCatch(predict(locfit.raw(job$x, counts, family = "poisson"), job$x),
                                    error = function(e) rep(NA_real_, length(counts)))
write_json(t(apply(job$tables, 1, smooth)), files[2], digits = I(8), na = "null")
