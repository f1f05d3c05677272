"""A second opinion on DataFrame code: generated jobs run in the real library, and the report must agree."""
