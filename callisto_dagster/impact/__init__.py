"""Base against head: what a change does to every column downstream."""
