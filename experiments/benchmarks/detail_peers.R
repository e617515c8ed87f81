# mgcv (REML) at its default, with a large k, and adaptive, on the samples that detail.py sends.
suppressMessages({ library(mgcv); library(jsonlite) })
files <- commandArgs(trailingOnly = TRUE)
job <- fromJSON(files[1], simplifyDataFrame = FALSE)
options(warn = -1)
family <- if (job$family == "gamma") Gamma("log") else get(job$family)()

means <- lapply(job$samples, function(sample) {
  data <- data.frame(x = sample$x, y = sample$y)
  distinct <- length(unique(data$x))
  k <- c(min(10, distinct - 1), min(120, distinct %/% 2), min(60, distinct %/% 2))
  models <- list(y ~ s(x, k = k[1]), y ~ s(x, k = k[2], bs = "cr"), y ~ s(x, k = k[3], bs = "ad"))
  t(sapply(models, function(model) tryCatch(
    predict(gam(model, family, data, method = "REML"), data.frame(x = sample$at), type = "response"),
    error = function(e) rep(NA_real_, length(sample$at)))))
})
write_json(means, files[2], digits = I(7), na = "null")
