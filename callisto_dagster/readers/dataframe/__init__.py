"""DataFrame code in Python: evaluated from its syntax tree, and lowered to SQL for the binder."""
