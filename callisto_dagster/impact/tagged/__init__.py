"""Finds the places that tagged data, such as PII, reaches at the head and did not reach at the base."""
