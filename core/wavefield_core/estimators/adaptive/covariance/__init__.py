"""The covariance of the working residuals, robust weights, and its parameters by REML."""
