"""Binds a query as if some of the steps that drop rows were not there, to prove that they only drop rows.

A step that is left out adds a mark to the row fingerprint, which stands for "some subset of these rows".
Filters, joins on the marked side, DISTINCT, GROUP BY and unions carry the mark along, since fewer rows in
give fewer rows out. Everything else hashes it in: an aggregate, a window, a limit, the other side of an
outer join. So if the result, less the mark, has another query's fingerprints, its rows are a subset.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from callisto_dagster.model.fingerprint import digest, narrowed, widened
from callisto_dagster.sql.expressions.values import ONE_ROW
from callisto_dagster.sql.records.scans import split_scans, with_scans


@dataclass(frozen=True)
class Relaxation:
    """Steps are named by the `id` of their node in the syntax tree, which every binding shares."""

    # The two queries of a proof have different names, so that their marks cannot cancel out.
    name: str = ""
    # Conditions, DISTINCTs, limits and branches of unions.
    left_out: Collection[int] = ()
    # For a condition, the fingerprint of a looser one; for a join, a kind that keeps more rows.
    loosened: Mapping[int, str] = field(default_factory=dict)

    @property
    def mark(self) -> str:
        return digest("subset", self.name)

    def is_marked(self, rows: str) -> bool:
        return self.mark in (split_scans(rows).scans or ())

    def marked(self, rows: str) -> str:
        if self.is_marked(rows):
            return rows
        scans = frozenset[str]() if rows == ONE_ROW else split_scans(rows).scans
        return with_scans(narrowed(rows, self.mark), None if scans is None else scans | {self.mark})

    def unmarked(self, rows: str) -> str:
        if not self.is_marked(rows):
            return rows
        plain, scans = widened(rows, self.mark), split_scans(rows).scans or frozenset()
        return plain if plain == ONE_ROW else with_scans(plain, scans - {self.mark})
