"""The use cases. Each reads the store and the sources, and hands plain values to the logic below."""
