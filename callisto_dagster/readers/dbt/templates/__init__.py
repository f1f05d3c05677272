"""Renders a dbt project's templates to SQL."""
