"""Numerics: arrays in, arrays out, with no I/O, web or SQL."""
