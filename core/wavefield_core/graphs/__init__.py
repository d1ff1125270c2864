"""Graphs and the algorithms on them."""
