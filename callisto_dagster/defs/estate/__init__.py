"""The user's own tables and consumers as external assets, in a code location of their own.

The sensor that keeps them current is part of the main location, since it reloads this one.
"""

from callisto_dagster.defs.estate.sensor import definitions

__all__ = ["definitions"]
