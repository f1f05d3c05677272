"""Base against head: what a change does to every table and consumer that it reaches.

`names` gives each table one key. A `plan` says which units (`definitions`, `models`, `jobs`, `avro`) write
and read a table on one side of the change, and a `side` evaluates them on demand. `walk` follows what
differs, `judge` turns that into impacts with their paths, and `edits` and `cautions` put the change into
words. `unread` lists what could not be read or compared.
"""

from callisto_dagster.impact.analysis import Analysis, RepositoryContext, analyse, analyse_hypothesis
from callisto_dagster.impact.units.hypothetical import HypotheticalChange

__all__ = ["Analysis", "HypotheticalChange", "RepositoryContext", "analyse", "analyse_hypothesis"]
