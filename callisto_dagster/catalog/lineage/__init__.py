"""Works out one job's table and column edges, and caches them."""
