"""The `estate` code location, which shows the user's own tables and dashboards as external assets.

The sensor that keeps them current is part of the main location, since it reloads this one.
"""
