"""Raw rows to runs, datasets, identities, edges and coverage; graph traversal."""
