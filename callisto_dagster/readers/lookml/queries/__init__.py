"""Writes the SQL of fields, joins and tiles."""
