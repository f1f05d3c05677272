"""Reading, writing and merging tables and files."""
