# The median seconds that mgcv takes to fit and predict one of the samples that smooth_benchmark.py sends.
suppressMessages({ library(mgcv); library(jsonlite) })
files <- commandArgs(trailingOnly = TRUE)
job <- fromJSON(files[1])
all_samples <- function() for (i in seq_len(nrow(job$x))) {
  fit <- gam(y ~ s(x), family = job$family, data = data.frame(x = job$x[i, ], y = job$y[i, ]), method = "REML")
  predict(fit, data.frame(x = job$at), se.fit = TRUE)
}
write_json(median(replicate(if (ncol(job$x) > 1e4) 1 else 3, system.time(all_samples())[["elapsed"]])) / nrow(job$x), files[2],
           digits = NA, auto_unbox = TRUE)
