"""Works out what a change does to every table and consumer that it reaches, by comparing base and head.

`analysis` is the entry point. `units` wraps each thing that writes a table: a model, a script, a production
job. `propagate` runs the units on both sides, and follows each difference downstream until the sides agree.
`explain` finds the cause of each difference, and writes the report's impacts, edits and warnings.
"""

from callisto_dagster.impact.analysis import Analysis, RepositoryContext, analyse, analyse_hypothesis
from callisto_dagster.impact.units.hypothetical import HypotheticalChange

__all__ = ["Analysis", "HypotheticalChange", "RepositoryContext", "analyse", "analyse_hypothesis"]
