"""Builds the lineage graph from all sources, and answers questions about it."""
