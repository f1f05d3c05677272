"""Finds the jobs of a tree, evaluates each in all the ways that it can run, and compares two sides."""
