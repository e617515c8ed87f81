# Public data sets that come with R, MASS and boot, for detail.py.
suppressMessages(library(jsonlite))
series <- function(s, family) list(x = as.numeric(time(s)), y = as.numeric(s), family = family)
columns <- function(x, y, family) list(x = as.numeric(x), y = as.numeric(y), family = family)
write_json(list(
  mcycle = with(MASS::mcycle, columns(times, accel, "gaussian")),
  sunspot.year = series(sunspot.year, "gaussian"),
  lynx = series(lynx, "gamma"),
  co2 = series(co2, "gaussian"),
  nottem = series(nottem, "gaussian"),
  Nile = series(Nile, "gaussian"),
  discoveries = series(discoveries, "poisson"),
  UKDriverDeaths = series(UKDriverDeaths, "gamma"),
  faithful = with(faithful, columns(waiting, eruptions, "gaussian")),
  GAGurine = with(MASS::GAGurine, columns(Age, GAG, "gamma")),
  Boston = with(MASS::Boston, columns(lstat, medv, "gaussian")),
  Pima = with(MASS::Pima.te, columns(glu, type == "Yes", "binomial"))
), commandArgs(trailingOnly = TRUE)[2], digits = NA, auto_unbox = TRUE)
