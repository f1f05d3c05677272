"""What pandas and polars share: ordered rows, names whose case matters, and their ways to read and write."""
