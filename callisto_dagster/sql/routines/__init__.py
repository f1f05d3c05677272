"""Functions, procedures and the procedural SQL inside them."""
