"""From job variants, platform metadata and code to the tables of the graph."""
