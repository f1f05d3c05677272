"""Renders untrusted Jinja in a child process. All but `client` and `messages` runs in the child."""
