"""Quotes the SQL that an edit changes: the clause or the step that differs, and the part of it that does."""
