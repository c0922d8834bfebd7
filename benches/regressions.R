# Rscript regressions.R PEER FOLDER: times the call in FOLDER/call.R on the frame in FOLDER/d.csv,
# at its best in a second, then writes the milliseconds and the answers by name to FOLDER/out.csv.

arguments <- commandArgs(trailingOnly = TRUE)
path <- function(name) file.path(arguments[2], name)
suppressMessages(library(arguments[1], character.only = TRUE))
d <- read.csv(path("d.csv"), stringsAsFactors = TRUE)
if ("g" %in% names(d)) d$g <- factor(d$g)
call <- parse(path("call.R"))

answers <- list(
  glmmTMB = function(fit) {
    if (!fit$sdr$pdHess) stop("glmmTMB did not converge")
    c(loglik = logLik(fit), unlist(fixef(fit)))
  },
  lme4 = function(fit) c(cond = fixef(fit)),
  mgcv = function(fit) {
    c(edf = sum(fit$edf) - 1, sigma = sqrt(fit$sig2), fitted = unname(fitted(fit)))
  }
)

times <- c()
while (sum(times) < 1) {
  times <- c(times, system.time(fit <- eval(call), gcFirst = FALSE)[["elapsed"]])
}
values <- c(milliseconds = 1000 * min(times), answers[[arguments[1]]](fit))
write.csv(data.frame(name = names(values), value = values), path("out.csv"), row.names = FALSE)
