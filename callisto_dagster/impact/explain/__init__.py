"""Turns differences into the findings and sentences of a report."""
