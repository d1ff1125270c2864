"""Alembic migrations, which run whenever a store is opened."""
