"""Cypher over a disposable ladybug file that is built from the snapshot."""
