"""What `callisto.toml` can say: a class for each section, joined in `root`. Secrets are never in it."""
