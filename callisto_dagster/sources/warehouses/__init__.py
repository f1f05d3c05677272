"""One adapter for each warehouse."""
