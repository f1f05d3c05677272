"""Compares job versions, and finds regressions and their causes."""
