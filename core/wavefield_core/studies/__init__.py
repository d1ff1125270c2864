"""Monte Carlo comparisons of estimators on simulated samples."""
