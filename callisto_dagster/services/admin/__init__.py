"""Sets up, checks, maintains and exports a store."""
