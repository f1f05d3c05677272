"""Reads LookML. Each field, join and dashboard tile becomes the SELECT that Looker would send for it."""
