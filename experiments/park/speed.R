# One row of Park's table with locfit's interpolating default, on the samples that speed.py sends.
suppressMessages({ library(locfit); library(jsonlite) })
files <- commandArgs(trailingOnly = TRUE)
job <- fromJSON(files[1])
options(warn = -1)

smooth <- function(x, y, alpha, at) {
  if (all(y == y[1])) return(rep(y[1], length(at)))
  predict(locfit.raw(x, y, alpha = alpha, deg = 1, kern = "epan", family = "binomial"), at)
}
error <- function(x, y, alpha) {
  p <- smooth(x, y, alpha, job$grid)
  if (anyNA(p)) return(Inf)
  if (job$monotone && is.unsorted(p)) p <- isoreg(p)$yf
  mean((p - job$truth)^2)
}
one_sample <- function(x, y) {
  y <- y[order(x)]
  x <- sort(x)
  n <- length(x)
  knots <- c(0, x, 1)
  ends <- c(y[1], y, y[n])
  gaps <- diff(knots)
  apply(sapply(job$bandwidths, function(h) {
    fixed <- error(x, y, c(0, h))
    nearest <- if (h * n >= 3) error(x, y, h) else Inf  # locfit crashes on fewer
    m <- floor(3 * gaps / ifelse(head(knots, -1) >= h & knots[-1] <= 1 - h, 2 * h, h))
    if (sum(m) == 0) return(c(rep(fixed, 5), nearest, fixed))
    gap <- rep(seq_along(m), m)
    along <- sequence(m) / (m[gap] + 1)
    at <- knots[gap] + along * gaps[gap]
    responses <- list(rep(0.5, length(at)), (ends[gap] + ends[gap + 1]) / 2,
                      ends[gap] + along * (ends[gap + 1] - ends[gap]),
                      smooth(x, y, max(h, 3.01 / n), at), smooth(x, y, c(0, h), at))
    c(sapply(responses, function(more) error(c(x, at), c(y, more), c(0, h))), nearest, fixed)
  }), 1, min)
}
seconds <- system.time(errors <- sapply(seq_len(nrow(job$x)), function(i)
  tryCatch(one_sample(job$x[i, ], job$y[i, ]), error = function(e) rep(NA, 7))))[["elapsed"]]
write_json(list(seconds = seconds, failed = sum(is.na(errors[1, ])), mise = rowMeans(errors, na.rm = TRUE)),
           files[2], digits = NA, auto_unbox = TRUE)
