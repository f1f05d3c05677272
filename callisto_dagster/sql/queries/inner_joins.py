"""What an inner join does to fingerprints: inputs that share a scan are tagged, and the rest left alone."""

from collections.abc import Container

from msgspec.structs import replace

from callisto_dagster.model.fingerprint import digest, marked, narrowed
from callisto_dagster.sql.expressions.values import ONE_ROW
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.records.scans import (
    MAX_SCANS,
    ScannedRows,
    inputs_to_tag,
    overlap,
    split_scans,
    with_scans,
)


def as_scanned(source: Input) -> Input:
    """Makes an input whose scans are not known a scan of its own, such as a table that an INSERT fills."""
    rel = source.rel
    if "/" in rel.rows or rel.rows == ONE_ROW:
        return source
    scan = marked("scan", rel.rows)
    source.tag(scan)
    source.rel = replace(
        rel,
        values=source.values(),
        unlisted=source.unlisted(),
        keys=source.unique_keys(),
        element=rel.element and source.with_tags(rel.element),
        rows=with_scans(scan, [scan]),
        join_chain=(),
    )
    source.tags = ()
    return source


class InnerJoins:
    """The inner joins of one FROM clause. Their sides are numbered from 0, in the order of the text."""

    def __init__(self, scope: Scope, to_tag: Container[int] = ()) -> None:
        self._scope, self._to_tag = scope, to_tag
        self._sides: list[ScannedRows] = []
        self._tagged: set[int] = set()
        self._uses: dict[str, int] = {}
        self._has_overlap = False
        self.has_left_side = False

    def add(self, rows: str, join_chain: tuple[str, ...], added: list[Input], correlated: bool) -> None:
        """Joins inputs with these rows, before any condition is applied."""
        scope = self._scope
        if not self.has_left_side:
            self.has_left_side = True
            if self._needs_tag(ScannedRows(scope.rows, scope.scans), frozenset()):
                # A lateral input was bound over the left side's fingerprints as they were before this tag.
                rows = digest(rows, scope.rows) if correlated else rows
                self._tag_left_side()
            scope.join_chain = ("", *scope.join_chain[1:])
        taken = scope.scans or frozenset()
        right = ScannedRows(rows, None) if correlated else split_scans(rows)
        if self._needs_tag(right, taken):
            tag = self._new_tag(rows, taken)
            right = ScannedRows(tag, frozenset([tag]))
            for source in added:
                source.tag(tag)
        else:
            scope.join_chain += join_chain[1:]
        scope.rows, scope.scans = narrowed(scope.rows, right.rows), taken.union(right.scans or ())

    def other_tagging(self) -> set[int] | None:
        """The sides to tag for a result that ignores their order, unless just those were tagged."""
        if not self._has_overlap:
            return None
        wanted = inputs_to_tag(self._sides)
        return None if wanted == self._tagged else wanted

    def _needs_tag(self, side: ScannedRows, taken: frozenset[str]) -> bool:
        at = len(self._sides)
        self._sides.append(side)
        overlaps = side.scans is not None and overlap(side.scans, taken)
        self._has_overlap |= overlaps
        if side.scans is None or len(side.scans) > MAX_SCANS or overlaps or at in self._to_tag:
            self._tagged.add(at)
        return at in self._tagged

    def _new_tag(self, rows: str, taken: Container[str]) -> str:
        """A tag for these rows, which also differs between two joins that are otherwise alike."""
        first = tag = marked("inner", rows)
        while tag in taken:
            self._uses[first] = self._uses.get(first, 1) + 1
            tag = digest(first, str(self._uses[first]))
        return tag

    def _tag_left_side(self) -> None:
        scope = self._scope
        tag = self._new_tag(with_scans(scope.rows, scope.scans), ())
        for source in scope.inputs:
            source.tag(tag)
        scope.keys = [frozenset(digest(tag, fp) for fp in key) for key in scope.keys]
        scope.rows, scope.scans, scope.join_chain = tag, frozenset([tag]), ("",)
