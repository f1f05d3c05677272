"""Lets the next review of a change, or of another change to the same base, skip the nodes that it shares."""
