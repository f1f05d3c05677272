"""Questions about the estate, one module each. Every channel answers from these."""
