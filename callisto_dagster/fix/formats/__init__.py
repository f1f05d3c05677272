"""The edits that are particular to one kind of file."""
