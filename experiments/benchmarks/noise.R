# The mgcv model that an expert would choose for each kind of noise, for noise.py.
suppressMessages({library(jsonlite); library(mgcv)})
paths <- commandArgs(TRUE)
input <- fromJSON(paths[1], simplifyDataFrame = FALSE)
means <- lapply(input$samples, function(sample) {
  data <- as.data.frame(sample)
  if (is.null(data$exposure)) data$exposure <- 1
  if (is.null(data$trials)) data$trials <- 1
  data$g <- factor(if (is.null(data$groups)) 1 else data$groups)
  new <- data.frame(x = input$at, exposure = 1, g = data$g[1])
  k <- min(15, length(unique(data$x)))
  if (input$model == "gaulss") {
    return(predict(gam(list(y ~ s(x, k = k), ~ s(x)), gaulss(), data), new)[, 1])
  }
  if (input$model != "re") {
    family <- if (input$model == "nb") nb() else scat()
    fit <- gam(y ~ s(x, k = k) + offset(log(exposure)), family, data, method = "REML")
    return(as.vector(predict(fit, new, type = "response")))
  }
  fit <- gam(y / trials ~ s(x, k = k) + s(g, bs = "re"), input$family, data, weights = trials, method = "REML")
  # The mean over the random effect's distribution.
  levels <- qnorm(ppoints(400)) * sqrt(fit$sig2 / fit$sp[2] * fit$smooth[[2]]$S.scale)
  rowMeans(matrix(fit$family$linkinv(outer(as.vector(predict(fit, new, exclude = "s(g)")), levels, "+")), nrow(new)))
})
write_json(means, paths[2], digits = NA)
