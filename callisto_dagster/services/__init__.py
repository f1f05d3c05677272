"""Use cases: they read the store and the sources, and hand plain values to the logic below."""
