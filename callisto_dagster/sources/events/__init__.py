"""OpenLineage events, from wherever they are kept to rows that can be stored."""
