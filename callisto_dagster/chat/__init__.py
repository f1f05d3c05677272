"""Questions in words: one set of read-only tools, and the channels that offer them."""
