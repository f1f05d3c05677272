"""Migrations that are written in Python for an ORM: Alembic's and Django's."""
