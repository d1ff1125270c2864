"""Compactly supported orthogonal wavelets."""
