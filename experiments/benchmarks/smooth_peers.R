# mgcv (REML), locfit's default and a GLM on the samples that smooth_cases.py sends.
suppressMessages({ library(mgcv); library(locfit); library(jsonlite) })
files <- commandArgs(trailingOnly = TRUE)
job <- fromJSON(files[1])
options(warn = -1)
family <- get(job$family)()
new <- data.frame(x = job$at)

each <- function(method, columns = 1) t(sapply(seq_len(nrow(job$x)), function(i) tryCatch(
  method(job$x[i, ], job$y[i, ]), error = function(e) rep(NA_real_, columns * length(job$at)))))
spline <- each(function(x, y) {
  p <- predict(gam(y ~ s(x), family = family, method = "REML"), new, se.fit = TRUE)
  family$linkinv(c(p$fit, p$fit - 1.96 * p$se.fit, p$fit + 1.96 * p$se.fit))
}, 3)
part <- function(k) spline[, (k - 1) * length(job$at) + seq_along(job$at)]
write_json(list(
  mgcv = part(1), low = part(2), high = part(3),
  locfit = each(function(x, y) predict(locfit.raw(x, y, family = job$family), job$at)),
  glm = each(function(x, y) predict(glm(y ~ x, family = family), new, type = "response"))
), files[2], digits = I(7), na = "null")
