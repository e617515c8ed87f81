# Times locfit on the samples that small_fits.py sends.
suppressMessages({ library(locfit); library(jsonlite) })
files <- commandArgs(trailingOnly = TRUE)
job <- fromJSON(files[1])

curve <- list(
  direct = function(x, y, h) predict(locfit.raw(x, y, alpha = c(0, h), deg = job$degree, kern = "epan",
                                                family = job$family, ev = job$at), where = "fitp"),
  interpolated = function(x, y, h) predict(locfit.raw(x, y, alpha = c(0, h), deg = job$degree, kern = "epan",
                                                      family = job$family), job$at)
)
# locfit stops on some separated samples. Only the samples that it finishes are timed and counted.
time <- function(fit) {
  runs <- lapply(seq_len(nrow(job$x)), function(i) tryCatch(
    system.time(for (h in job$bandwidths) fit(job$x[i, ], job$y[i, ], h), gcFirst = FALSE),
    error = function(e) NULL))
  runs <- Filter(Negate(is.null), runs)
  total <- Reduce(`+`, runs)
  list(seconds = total[["elapsed"]] / length(runs), cores = (total[[1]] + total[[2]]) / total[["elapsed"]])
}
options(warn = -1)
invisible(capture.output(result <- lapply(curve, time), type = "message"))
write_json(result, files[2], digits = NA, auto_unbox = TRUE)
