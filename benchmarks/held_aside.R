# Writes public data sets, their folds and mgcv's held-out predictions into the folder given.
suppressPackageStartupMessages({library(mgcv); library(spData); library(sp); library(MASS)})
folder <- commandArgs(TRUE)[1]
set.seed(1)

nearest <- function(x, y, k = 6) {
  distances <- as.matrix(dist(cbind(x, y)))
  lapply(seq_along(x), function(i) order(distances[i, ])[2:(k + 1)])
}

# `rows` has y, the covariates, any exposure, and either the coordinates cx and cy or a group id.
export <- function(name, rows, covariates, loss, families, neighbours = NULL) {
  spatial <- !is.null(neighbours)
  if (spatial) rows$id <- seq_len(nrow(rows))
  rows$group <- factor(rows$id)
  rows$fold_random <- sample(rep_len(0:4, nrow(rows)))
  rows$fold_region <- if (spatial) kmeans(rows[c("cx", "cy")], 5, nstart = 5)$cluster else as.integer(rows$group) %% 5
  curved <- vapply(rows[covariates], function(x) is.numeric(x) && length(unique(x)) > 15, TRUE)
  lines <- c("1", covariates)
  curves <- c("1", covariates[!curved], sprintf("s(%s, k = 5)", covariates[curved]))
  place <- if (spatial) sprintf("s(cx, cy, k = %d)", min(100, nrow(rows) %/% 4)) else "s(group, bs = 're')"
  terms <- list(lines = lines, curves = curves, lines_place = c(lines, place), curves_place = c(curves, place))
  offset <- if ("exposure" %in% names(rows)) "offset(log(exposure))"
  for (folds in c("fold_random", "fold_region")) for (family in names(families)) for (peer in names(terms)) {
    predictions <- numeric(nrow(rows))
    for (fold in unique(rows[[folds]])) {
      hidden <- rows[[folds]] == fold
      model <- gam(reformulate(c(terms[[peer]], offset), "y"), families[[family]](), rows[!hidden, ],
                   method = "REML", drop.unused.levels = FALSE)
      predictions[hidden] <- predict(model, rows[hidden, ], type = "response")
    }
    rows[[paste(folds, family, peer, sep = ":")]] <- predictions
  }
  edges <- data.frame(source = rep(seq_along(neighbours), lengths(neighbours)), target = as.integer(unlist(neighbours)))
  write.csv(edges[edges$target > 0, ], file.path(folder, paste0(name, ".edges")), row.names = FALSE)
  write.csv(rows, file.path(folder, paste0(name, ".rows")), row.names = FALSE)
  writeLines(c(loss, covariates), file.path(folder, paste0(name, ".task")))
}

amounts <- list(gaussian = gaussian, gamma = function() Gamma("log"))
counts <- list(nb = nb)
data(boston, columbus, auckland, wheat, hopkins, meuse)

features <- c("CRIM", "ZN", "INDUS", "NOX", "RM", "AGE", "DIS", "RAD", "TAX", "PTRATIO", "LSTAT")
export("boston", cbind(boston.c[features], y = boston.c$CMEDV, cx = boston.utm[, 1], cy = boston.utm[, 2]),
       features, "gaussian", amounts, boston.soi)
export("columbus", with(columbus, data.frame(y = CRIME, INC, HOVAL, cx = X, cy = Y)),
       c("INC", "HOVAL"), "gaussian", amounts, col.gal.nb)
export("meuse", with(meuse, data.frame(y = zinc, dist, elev, cx = x, cy = meuse$y)),
       c("dist", "elev"), "gaussian", amounts, nearest(meuse$x, meuse$y))
export("wheat", with(wheat, data.frame(y = yield, cx = lon, cy = lat)),
       character(), "gaussian", amounts["gaussian"], nearest(wheat$lon, wheat$lat, 4))
export("auckland", with(auckland, data.frame(y = Deaths.1977.85, exposure = Under.5.1981, cx = Easting, cy = Northing)),
       character(), "count", counts, auckland.nb)
plants <- data.frame(y = as.vector(hopkins), cx = as.vector(row(hopkins)), cy = as.vector(col(hopkins)))
export("hopkins", plants, character(), "count", counts, nearest(plants$cx, plants$cy, 4))
export("epilepsy", with(epil, data.frame(y, id = subject, lbase, lage, trt, period)),
       c("lbase", "lage", "trt", "period"), "count", counts)
export("bacteria", with(bacteria, data.frame(y = as.integer(y == "y"), id = as.integer(ID), trt, week)),
       c("trt", "week"), "binomial", list(binomial = binomial))
