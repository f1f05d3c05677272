"""The names in the catalog, and where a message mentions them."""
