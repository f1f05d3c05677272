"""Trees, history and merges from a local git repository."""
