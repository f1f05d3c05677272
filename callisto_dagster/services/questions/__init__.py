"""Read-only questions about the store. `registry/` declares them; the modules here compute the answers."""
