"""The reasoning behind `why`, `freshness`, `tagged`, `unused` and `search`, on plain values."""
