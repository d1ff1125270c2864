"""The default estimator: a latent Gaussian model, or generalised additive mixed model.

    η = offset + Σ terms(x) + context(node) + u(node),    y | η ~ family

The terms are smooth effects, atoms, random intercepts and boosted trees. u is a CAR field on the
graph, with regions that have sharp edges and an independent effect of each node. Each sub-package
imports only those listed after it: `fitting`, `atoms`, `terms`, `covariance`, `stored`.
"""
