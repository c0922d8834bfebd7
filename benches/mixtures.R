# Rscript mixtures.R PEER FOLDER: fits the doubles in FOLDER/x and FOLDER/se, then writes the
# seconds, the log-likelihood and the posterior means to FOLDER/out.

arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[2], name)
read <- function(name) readBin(path(name), "double", file.size(path(name)) / 8)
x <- read("x")
se <- read("se")

fits <- list(
  ashr = function() {
    fit <- ashr::ash(x, se, mixcompdist = "normal")
    c(ashr::get_loglik(fit), ashr::get_pm(fit))
  },
  mixsqp = function() {
    atoms <- seq(min(x), max(x), length.out = 300)
    likelihood <- dnorm(outer(x, atoms, "-") / se) / se
    weights <- mixsqp::mixsqp(likelihood, control = list(verbose = FALSE))$x
    density <- drop(likelihood %*% weights)
    c(sum(log(density)), drop(likelihood %*% (weights * atoms)) / density)
  }
)

invisible(loadNamespace(arguments[1]))
seconds <- system.time(result <- fits[[arguments[1]]]())[["elapsed"]]
writeBin(c(seconds, result), path("out"))
