"""Reported runs and warehouse queries to executions."""
