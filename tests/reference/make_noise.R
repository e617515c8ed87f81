# Writes noise.json: public data that come with R's recommended packages, and mgcv's fits.
# mcycle: Silverman (1985). Ovary: Pierson and Ginther (1987). rotifer: Collett (1991).
# flchain: Dispenzieri and others (2012), summed by age, with at least a day for each person.
suppressMessages({ library(mgcv); library(jsonlite) })
fitted <- function(fit, new, ...) {
  each <- predict(fit, new, se.fit = TRUE, ...)
  list(eta = as.vector(each$fit), se = as.vector(each$se.fit))
}
mares <- with(nlme::Ovary, data.frame(x = Time, y = follicles, mare = factor(Mare, ordered = FALSE)))
by_mare <- gam(y ~ s(x) + s(mare, bs = "re"), data = mares, method = "REML")

set.seed(13)
new <- data.frame(x = 1:19 / 20, exposure = 1, mare = mares$mare[1])
data <- data.frame(x = runif(500), exposure = exp(rnorm(500, 0, 0.7)))
data$y <- sin(5 * data$x) + 0.3 * rt(500, 4)
data$count <- rnbinom(500, 3, mu = data$exposure * exp(2 + sin(5 * data$x)))
robust <- gam(y ~ s(x), scat(), data, method = "REML")
counts <- gam(count ~ s(x) + offset(log(exposure)), nb(), data, method = "REML")
cubic <- function(formula, family) fitted(gam(update(formula, ~ . + poly(x, 3)), family, data, method = "REML"), new)
deaths <- aggregate(cbind(death, years = pmax(futime, 1) / 365.25) ~ age, survival::flchain, sum)

write_json(list(
  mcycle = list(x = MASS::mcycle$times, y = MASS::mcycle$accel),
  ovary = c(mares, fitted(by_mare, new, exclude = "s(mare)")),
  data = data,
  student = list(
    smooth = fitted(robust, new), parameters = robust$family$getTheta(TRUE), cubic = cubic(y ~ 1, scat(theta = c(4, 0.4)))),
  negative_binomial = list(
    smooth = fitted(counts, new), shape = counts$family$getTheta(TRUE), cubic = cubic(count ~ offset(log(exposure)), nb(theta = 3))),
  rotifer = with(MASS::rotifer, list(x = density, y = pm.y, trials = pm.tot)),
  flchain = list(x = deaths$age, y = deaths$death, exposure = deaths$years)
), "tests/reference/noise.json", digits = I(6), auto_unbox = TRUE, dataframe = "columns")
