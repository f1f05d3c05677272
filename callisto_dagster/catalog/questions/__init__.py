"""The reasoning behind `why`, `freshness`, `tagged` and `unused`, on plain values."""
