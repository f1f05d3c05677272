"""Finds the edits to a reader's text after which it gives what it gave before a column was renamed."""
