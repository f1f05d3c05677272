"""Tests and settings that name columns, as queries that must bind."""
