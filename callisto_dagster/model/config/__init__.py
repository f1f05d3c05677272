"""What `callisto.toml` can say: one module per section, joined in `root`. Secrets are never in it."""
