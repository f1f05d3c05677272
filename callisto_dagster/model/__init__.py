"""Identities, report types, table declarations, config and errors. Imports nothing heavy."""
