"""Bytes to tables and graphs, and back."""
