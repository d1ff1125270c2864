# Times one task of mgcv: Rscript mgcv.R TASK FORMULA FOLDER once|repeat
suppressPackageStartupMessages(library(mgcv))
arguments <- commandArgs(trailingOnly = TRUE)
task <- arguments[1]
formula <- arguments[2]
setwd(arguments[3])
once <- arguments[4] == "once"
cores <- parallel::detectCores()

read_frame <- function(folder) {
  files <- list.files(folder, full.names = TRUE)
  columns <- lapply(files, function(file) {
    if (endsWith(file, ".txt")) factor(readLines(file))
    else readBin(file, "double", file.size(file) / 8)
  })
  as.data.frame(setNames(columns, tools::file_path_sans_ext(basename(files))))
}

# The rule of timing.py.
timed <- function(work) {
  seconds <- c()
  repeat {
    answer <- NULL
    started <- Sys.time()
    answer <- work()
    seconds <- c(seconds, as.numeric(Sys.time() - started, units = "secs"))
    if (once || seconds[1] > 3) return(list(seconds = seconds[1], answer = answer))
    if (sum(seconds[-1]) > 1 || length(seconds) == 30) {
      return(list(seconds = median(seconds[-1]), answer = answer))
    }
  }
}

# Threads slow a small job down.
threads_for <- function(frame) if (nrow(frame) >= 10000) cores else 1
new <- read_frame("new")
if (task == "fit") {
  observed <- read_frame("observed")
  calls <- sprintf("bam(%s, data=observed, discrete=TRUE, nthreads=%d)", formula, threads_for(observed))
} else {
  model <- readRDS("model.rds")
  grid <- as.data.frame(lapply(new, function(x) seq(min(x), max(x), length.out = 200)))
  # Either way to predict can be the faster, so both are timed.
  ways <- c(sprintf("discrete=TRUE, n.threads=%d", threads_for(new)), "discrete=FALSE")
  calls <- switch(task,
    predict = sprintf("predict(model, new, %s)", ways),
    diagnostics = sprintf("predict(model, new, se.fit=TRUE, %s)", ways),
    effects = sprintf('predict(model, grid, type="terms", se.fit=TRUE, %s)', ways),
    report = 'png("plot%d.png"); plot(model, pages=1); gam.check(model); dev.off()'
  )
}
if (once) calls <- tail(calls, 1)

outcomes <- lapply(calls, function(call) {
  expression <- parse(text = call)
  timed(function() eval(expression, globalenv()))
})
fastest <- which.min(sapply(outcomes, `[[`, "seconds"))
call <- calls[fastest]
outcome <- outcomes[[fastest]]
answer <- outcome$answer
if (task == "fit") {
  saveRDS(answer, "model.rds", compress = FALSE)
  answer <- if (once) 0 else predict(answer, new)
} else {
  if (is.list(answer)) answer <- answer$fit
  call <- paste0(call, "` on `", formula)
}
writeBin(as.double(answer), "answer")
writeLines(c(format(outcome$seconds, digits = 10), paste0("mgcv: `", call, "`")), "outcome")
