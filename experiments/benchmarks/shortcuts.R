# Times locfit for shortcuts.py: a scan of 20 bandwidths by cross-validation, or one fit.
suppressMessages({ library(locfit); library(jsonlite) })
files <- commandArgs(trailingOnly = TRUE)
job <- fromJSON(files[1])
values <- readBin(job$path, "double", 2 * job$n)
data <- data.frame(x = values[seq_len(job$n)], y = values[-seq_len(job$n)])
run <- if (is.null(job$at)) {
  function() lcvplot(y ~ x, data = data, alpha = cbind(0, job$bandwidth), deg = 1, family = job$family, maxk = 1000)
} else {
  function() predict(locfit.raw(data$x, data$y, alpha = c(0, job$bandwidth), deg = 1, family = job$family), job$at)
}
seconds <- suppressWarnings(replicate(if (job$n > 1e4) 1 else 3, system.time(run())[["elapsed"]]))
write_json(median(seconds), files[2], digits = NA, auto_unbox = TRUE)
