"""Decodes OpenLineage events and facets, and merges events into runs."""
