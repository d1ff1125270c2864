"""Runs jobs: from the store, through the numerics, back to the store."""
