"""Evaluates base and head, and follows each difference downstream."""
