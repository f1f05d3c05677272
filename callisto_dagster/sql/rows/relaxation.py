"""Binds a query as if some of the steps that drop rows were not there, to prove that they only drop rows.

A step that is left out adds a mark to the row fingerprint, which stands for "some subset of these rows".
Filters, joins on the marked side, DISTINCT, GROUP BY and unions carry the mark along, since fewer rows in
give fewer rows out. Everything else hashes it in: an aggregate, a window, a limit, the other side of an
outer join. So if the result, less the mark, has another query's fingerprints, its rows are a subset.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest, narrowed, widened
from callisto_dagster.sql.expressions.values import ONE_ROW
from callisto_dagster.sql.records.scans import split_scans, with_scans

_COUNTERS = ("rownum", "monotonically_increasing_id", "rownumberinallblocks")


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


def may_read_other_rows(select: exp.Expr, dialect: str) -> bool:
    """Whether a row of the result may depend on other rows in a way that its fingerprints do not show.

    An unknown function may be an aggregate. MySQL and SQLite fill an ungrouped column from any row.
    """
    clauses = [*select.expressions, *filter(None, map(select.args.get, ("where", "having", "qualify")))]
    parts = [part for clause in clauses for part in clause.find_all(exp.Anonymous, exp.Column)]
    if any(part.name.lower() in _COUNTERS for part in parts):
        return True
    has_unknown_call = any(type(part) is exp.Anonymous for part in parts)
    if select.args.get("group"):
        return has_unknown_call or dialect in ("mysql", "sqlite")
    outside_calls = (part for item in select.expressions for part in item.walk(prune=_is_unknown_call))
    return has_unknown_call and not any(isinstance(part, exp.Column | exp.Star) for part in outside_calls)


def _is_unknown_call(node: exp.Expr) -> bool:
    return type(node) is exp.Anonymous
