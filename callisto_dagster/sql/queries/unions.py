"""Fingerprints of a union, which ignore the order of its branches and how they are nested.

Each branch has a term, made from its rows, and the terms are the union's scans. A column's fingerprint
is the union's row fingerprint followed by a sum over the branches, so an outer union can go on with it.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from callisto_dagster.model.fingerprint import digest, narrowed
from callisto_dagster.sql.expressions.members import united_members
from callisto_dagster.sql.expressions.values import Rel, Unlisted, Value, united
from callisto_dagster.sql.queries.stars import check_width
from callisto_dagster.sql.records.scans import GROUPED, MAX_SCANS, split_scans, with_scans


class UnionBranch(NamedTuple):
    terms: Sequence[str]
    """One, unless the branch is a union itself."""
    rows: str

    def summand(self, fp: str) -> str:
        if self.terms[1:] and fp.startswith(self.rows):
            return fp.removeprefix(self.rows)
        return digest(self.rows, fp)


def _rows_of(terms: Iterable[str]) -> str:
    return digest("union", *sorted(terms))


def distinct_rows(rows: str, columns: Iterable[str]) -> str:
    """The same row fingerprint as SELECT DISTINCT gives."""
    plain, scans = split_scans(rows)
    return with_scans(digest("group", plain, *sorted(set(columns))), scans and scans | {GROUPED})


def _nested_terms(rel: Rel, distinct: bool) -> list[str]:
    """The terms of a branch that is a whole union, unfiltered. An outer DISTINCT absorbs an inner one."""
    rows, scans = split_scans(rel.rows)
    terms = sorted((scans or frozenset()) - {GROUPED})
    if len(terms) < 2:
        return []
    whole = _rows_of(terms)
    as_distinct = distinct and rows == distinct_rows(whole, [value.fp for value in rel.everything()])
    if rows != whole and not as_distinct:
        return []
    # Unknown columns are matched by position, so they must stand as the inner union left them.
    last_tags = [part.spec.tags[-1] for part in rel.unlisted if part.spec.tags and not part.spec.lacks]
    return terms if not rel.unlisted or (not rel.names and last_tags == terms) else []


def union_branches(rels: Sequence[Rel], marks: Sequence[str], distinct: bool) -> list[UnionBranch]:
    """`marks` tell the branches' rows. Branches over the same rows are told apart by their order."""
    branches = []
    taken: set[str] = set()
    uses: dict[str, int] = {}
    for rel, mark in zip(rels, marks, strict=True):
        terms = _nested_terms(rel, distinct)
        if not terms or not taken.isdisjoint(terms):
            while (term := digest("branch", mark, str(uses.get(mark, 0)))) in taken:
                uses[mark] = uses.get(mark, 0) + 1
            terms = [term]
        taken.update(terms)
        branches.append(UnionBranch(terms, _rows_of(terms)))
    return branches


def bind_union(
    names: list[str], rels: Sequence[Rel], rows: list[list[Value]], branches: list[UnionBranch], is_open: bool
) -> Rel:
    """`rows` holds each branch's values, in the order of `names`."""
    terms = [term for branch in branches for term in branch.terms]
    whole = _rows_of(terms)

    def summed(fps: Sequence[str]) -> str:
        return whole + narrowed("0", *map(UnionBranch.summand, branches, fps))

    values = []
    for column in zip(*rows, strict=True):
        value = united(column, summed([part.fp for part in column]))
        value.members = united_members(value.fp, column, summed)
        values.append(value)
    unlisted = _unlisted(rels, branches) if is_open else []
    scans = terms if len(terms) <= MAX_SCANS else [digest(whole)]
    return Rel(names, values, with_scans(whole, scans), Value(""), unlisted=unlisted)


def _unlisted(rels: Sequence[Rel], branches: list[UnionBranch]) -> list[Unlisted]:
    placed = min(rel.placed() for rel in rels)
    parts = []
    for rel, branch in zip(rels, branches, strict=True):
        own_term = () if branch.terms[1:] else branch.terms
        for part in rel.unlisted:
            parts.append(part.changed(tags=(*part.spec.tags, *own_term), united=True, position=placed))
    check_width(len(parts))
    return sorted(parts, key=lambda part: part.spec.tags[-1])
