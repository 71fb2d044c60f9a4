# Median regression for benchmarks/losses.py. Arguments: a file of columns (the response last), rows, columns.
suppressMessages(library(quantreg))
given <- commandArgs(trailingOnly = TRUE)
n <- as.integer(given[2])
p <- as.integer(given[3])
values <- matrix(readBin(given[1], "double", n * (p + 1)), n)
x <- cbind(1, values[, 1:p])
y <- values[, p + 1]

set.seed(1)
times <- c()
for (run in 1:5) {
  times <- c(times, system.time(fit <- suppressWarnings(rq.fit(x, y, tau = 0.5, method = "pfn")))[["elapsed"]])
}
answer <- list(seconds = min(times), coefficients = as.numeric(fit$coefficients))
cat(jsonlite::toJSON(answer, auto_unbox = TRUE, digits = NA))
