"""Executions, job versions, their statistics, and whether two can be compared."""
