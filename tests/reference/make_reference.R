# Writes the values that tests/test_reference.py compares with.
# Run from the repository root: Rscript tests/reference/make_reference.R
# The data come from R's MASS, boot and datasets packages, whose help pages give their sources.
suppressMessages({ library(locfit); library(jsonlite) })

# locfit's "trwt" is the tricube kernel again, so the triweight is checked against glm.
kernels <- c(tricube = "tcub", epanechnikov = "epan", biweight = "bisq", triangular = "tria", uniform = "rect",
             gaussian = "gauss")
air <- na.omit(airquality[c("Ozone", "Temp", "Wind")])
data <- list(
  menarche = with(MASS::menarche, list(x = Age, y = Menarche, trials = Total, family = "binomial")),
  down_syndrome = with(boot::downs.bc, list(x = age, y = r, trials = m, family = "binomial")),
  down_syndrome_rate = with(boot::downs.bc, list(x = age, y = r, exposure = m, family = "poisson")),
  discoveries = list(x = 1860:1959, y = as.numeric(discoveries), family = "poisson"),
  motorcycle = with(MASS::mcycle, list(x = times, y = accel, family = "gaussian")),
  ozone = with(air, list(x = Temp, y = Ozone, family = "gamma")),
  ozone_surface = with(air, list(x = cbind(Temp, Wind), y = Ozone, family = "poisson"))
)

# locfit's direct fit. It never reports a standard error below the global polynomial's, so that is stored too.
direct <- function(name, at, bandwidth, degree, kernel = "tricube") {
  d <- data[[name]]
  size <- c(d$trials, d$exposure, rep(1, length(d$y)))[seq_along(d$y)]
  run <- function(h, kern) {
    fit <- locfit.raw(d$x, d$y, weights = size, alpha = c(0, h), deg = degree, kern = kern, kt = "prod",
                      family = d$family, ev = as.vector(t(at)), maxit = 100)
    predict(fit, where = "fitp", tr = identity, se.fit = TRUE, band = "global")
  }
  local <- run(if (kernel == "gaussian") 2.5 * bandwidth else bandwidth, kernels[[kernel]])
  global <- run(1e4, "rect")
  list(data = name, at = at, bandwidth = bandwidth, degree = degree, kernel = kernel, eta = local$fit,
       se = local$se.fit / local$residual.scale, global_se = global$se.fit / global$residual.scale)
}

# For what locfit lacks or leaves unconverged: other links, rare events, and Fisher's information for the gamma.
weighted_glm <- function(name, family, at, bandwidth, kernel = "tricube") {
  d <- data[[name]]
  size <- c(d$trials, d$exposure, rep(1, length(d$y)))[seq_along(d$y)]
  fits <- lapply(at, function(t) {
    k <- pmax(1 - abs((d$x - t) / bandwidth)^c(tricube = 3, triweight = 2)[[kernel]], 0)^3
    fit <- glm(d$y / size ~ I(d$x - t), family, weights = k * size, control = list(epsilon = 1e-13, maxit = 200))
    z <- model.matrix(fit)
    inverse <- solve(crossprod(z, fit$weights * z))
    list(coef = unname(coef(fit)), covariance = unname(inverse %*% crossprod(z, k * fit$weights * z) %*% inverse))
  })
  list(data = name, link = family$link, at = at, bandwidth = bandwidth, kernel = kernel,
       coef = lapply(fits, `[[`, "coef"), covariance = lapply(fits, `[[`, "covariance"))
}

locfit_cases <- c(
  lapply(0:3, function(degree) direct("menarche", seq(11, 15.5, 0.5), 2, degree)),
  lapply(names(kernels)[-1], function(k) direct("discoveries", seq(1860, 1959, 9), 12.5, 1, k)),
  list(direct("motorcycle", seq(5, 55, 5), 8, 2),
       direct("ozone_surface", cbind(c(70, 75, 80, 85), c(12, 10, 9, 7)), 12, 1))
)
glm_cases <- list(
  weighted_glm("menarche", quasibinomial("probit"), c(11.5, 12.5, 13, 14, 15), 2.5),
  weighted_glm("menarche", quasibinomial("cloglog"), c(11.5, 12.5, 13, 14, 15), 2.5),
  weighted_glm("down_syndrome", quasibinomial("logit"), seq(18, 46, 4), 5.2, "triweight"),
  weighted_glm("down_syndrome_rate", quasipoisson("log"), seq(18, 46, 4), 8),
  weighted_glm("ozone", Gamma("log"), seq(60, 95, 5), 12)
)
write_json(list(data = data, locfit = locfit_cases, glm = glm_cases), "tests/reference/r.json",
           digits = 12, auto_unbox = TRUE)
