"""Runs the tree that Jinja's parser gives, with Jinja's own sandbox, filters and runtime objects.

Jinja would first compile the tree to Python. Nearly every template runs once or twice here, so that would
cost several times as much as running it. Walking the tree also shows which branches a rendering skips.
"""
