# Writes signal.json: public data that come with R and survival, and mgcv's errors on three problems.
# sunspot.year: WDC-SILSO, Royal Observatory of Belgium. lynx: Campbell and Walker (1977).
# Theoph: Boeckmann, Sheiner and Beal (1994). survexp.us: the US National Center for Health Statistics.
suppressMessages({ library(mgcv); library(jsonlite) })
series <- function(s, family, k) {
  data <- data.frame(x = as.numeric(time(s)), y = as.numeric(s))
  set.seed(1)
  fold <- sample(nrow(data)) %% 5
  mean <- numeric(nrow(data))
  for (j in 0:4) mean[fold == j] <- predict(
    gam(y ~ s(x, k = k), family, data[fold != j, ], method = "REML"), data[fold == j, ], type = "response")
  c(data, list(fold = fold, mgcv = sum(family$dev.resids(data$y, mean, 1))))
}
campaigns <- function() {
  set.seed(2)
  at <- c(0:49 / 50 + 0.01, 0:49 / 50 + 10.01)
  sqrt(mean(replicate(50, {
    x <- runif(200) + 10 * (1:200 %% 2)
    y <- rnorm(200, sin(6 * (x %% 10)), 0.3)
    (predict(gam(y ~ s(x), method = "REML"), data.frame(x = at)) - sin(6 * (at %% 10)))^2
  })))
}
write_json(list(
  campaigns = campaigns(),
  sunspots = series(sunspot.year, gaussian(), 120),
  lynx = series(lynx, Gamma("log"), 50),
  theophylline = list(x = Theoph$Time, y = Theoph$conc),
  hazard = as.numeric(survival::survexp.us[, "male", "2000"]) * 365.25
), "tests/reference/signal.json", digits = I(6), auto_unbox = TRUE)
