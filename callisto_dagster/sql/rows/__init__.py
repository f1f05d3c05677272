"""What the binder can tell about rows beyond their fingerprint. Pass a `RowStudy` to `bind`."""
