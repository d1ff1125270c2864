"""The rows of the table, one subject to a module."""
