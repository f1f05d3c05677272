"""Binds expressions to values."""
