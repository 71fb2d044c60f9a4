# cv.glmnet for benchmarks/penalties.py. Arguments: a file of columns (the response last), rows, columns, loss, alpha.
suppressMessages(library(glmnet))
given <- commandArgs(trailingOnly = TRUE)
n <- as.integer(given[2])
p <- as.integer(given[3])
values <- matrix(readBin(given[1], "double", n * (p + 1)), n)
x <- values[, 1:p]
y <- values[, p + 1]
family <- if (given[4] == "logistic") "binomial" else "gaussian"

set.seed(1)
times <- c()
while (length(times) < 3 && sum(times) < 1.5) {
  times <- c(times, system.time(
    fit <- cv.glmnet(x, y, family = family, alpha = as.numeric(given[5]), nfolds = 5,
                     lambda.min.ratio = if (p >= n) 1e-2 else 1e-3)
  )[["elapsed"]])
}
answer <- list(seconds = min(times), lambda = fit$lambda.min, coefficients = as.numeric(coef(fit, s = "lambda.min")))
cat(jsonlite::toJSON(answer, auto_unbox = TRUE, digits = NA))
