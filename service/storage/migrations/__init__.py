"""Alembic migrations. Each file under versions/ is frozen once released."""
