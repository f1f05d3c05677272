"""Blocks and results to Markdown, Slack, JSON and terminal text."""
