"""Gaussian Markov random fields on graphs, and regression samples made from them."""
