"""Routines that are written in JavaScript, Python or another language than SQL."""
