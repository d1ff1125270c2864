"""The terms of the linear predictor and of the log variance, each fitted given the rest."""
