"""Files that no reader takes: whether a change to one can shape data, and which tables one may read."""
