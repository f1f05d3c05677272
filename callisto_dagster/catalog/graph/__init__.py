"""Reads the finished graph: traces, coverage and exports."""
