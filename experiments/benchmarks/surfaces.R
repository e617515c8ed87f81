# mgcv's tensor product smooth, for surfaces.py.
suppressMessages({library(jsonlite); library(mgcv)})
paths <- commandArgs(TRUE)
input <- fromJSON(paths[1], simplifyDataFrame = FALSE)
at <- as.data.frame(input$at)
model <- as.formula(sprintf("y ~ te(%s)", paste(names(at), collapse = ", ")))
results <- lapply(input$samples, function(sample) {
  data <- cbind(as.data.frame(sample$x), y = sample$y)
  seconds <- system.time({
    fit <- if (nrow(data) > 5000) bam(model, input$family, data, discrete = TRUE)
      else gam(model, input$family, data, method = "REML")
    mean <- as.vector(predict(fit, at, type = "response"))
  })[["elapsed"]]
  # "Enough k" is whichever of the default and a larger basis does better.
  larger <- as.formula(sprintf("y ~ te(%s, k = %d)", paste(names(at), collapse = ", "), if (nrow(data) > 500) 12 else 8))
  fit <- if (nrow(data) > 5000) bam(larger, input$family, data, discrete = TRUE)
    else gam(larger, input$family, data, method = "REML")
  list(mean = mean, larger = as.vector(predict(fit, at, type = "response")), seconds = seconds)
})
write_json(results, paths[2], digits = NA, auto_unbox = TRUE)
