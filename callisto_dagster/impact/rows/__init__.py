"""What an edit does to a table's rows: only removes some, only adds some, may repeat them, or bring NULLs."""
