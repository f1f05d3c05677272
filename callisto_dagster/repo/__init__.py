"""A source tree to the statements and schemas it defines."""
