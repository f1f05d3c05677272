"""Binds queries to relations."""
