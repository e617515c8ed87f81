# Times R's smoothers on the sample that large_samples.py sends, which arrives as raw doubles.
suppressMessages({ library(locfit); library(mgcv); library(KernSmooth); library(jsonlite) })
files <- commandArgs(trailingOnly = TRUE)
job <- fromJSON(files[1])
values <- readBin(job$path, "double", 2 * job$n)
data <- data.frame(x = values[seq_len(job$n)], y = values[-seq_len(job$n)])
timed <- function(expression) list(seconds = system.time(value <- expression)[["elapsed"]], mean = as.vector(value))
write_json(list(
  locfit = timed(predict(locfit.raw(data$x, data$y, alpha = c(0, job$bandwidth), deg = 1, family = "binomial"), job$at)),
  locpoly = timed(locpoly(data$x, data$y, degree = 1, bandwidth = job$bandwidth / 2.6, gridsize = length(job$at))$y),
  bam = timed(predict(bam(y ~ s(x), family = binomial, data = data, discrete = TRUE), data.frame(x = job$at), type = "response"))
), files[2], digits = NA, auto_unbox = TRUE)
