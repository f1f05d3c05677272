"""Executions to numbered job versions."""
