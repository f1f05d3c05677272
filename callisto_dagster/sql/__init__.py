"""The binder: one read-only pass that resolves SQL against known schemas."""
