"""Expands the macros of SQLMesh: its own, and those that a project writes in Jinja or Python."""
