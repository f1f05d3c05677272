"""Words each result once, as blocks that any format can print."""
