"""The impacts on functions, procedures, policies and tags, each told as a whole and not by column."""

from collections.abc import Iterator
from functools import cached_property

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.explain.cautions import withdrawn_grants
from callisto_dagster.impact.explain.edits import EditWording
from callisto_dagster.impact.explain.lineage_paths import Finding, LineagePath, best
from callisto_dagster.impact.explain.objects import ObjectRows
from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.model.objects import ROUTINE_KINDS, is_run, object_kind
from callisto_dagster.model.report import Edit, Effect, Hop, Impact
from callisto_dagster.sql import Relation


def is_routine(finding: Finding) -> bool:
    return object_kind(finding.pair.table) in (*ROUTINE_KINDS, "call")


def _ways_to_call(relation: Relation) -> set[str]:
    """A routine's columns start with the types of the arguments: see `sql.routines.definitions`."""
    return {column.name.partition(")")[0] + ")" for column in relation.columns}


def _differences(pair: TablePair) -> Iterator[tuple[Effect, str]]:
    diff, kind = pair.diff, object_kind(pair.table)
    if is_run(pair.table):
        if pair.base.outputs and pair.head.outputs and (diff.changed or diff.removed or diff.rows):
            yield "changed", "returns other results, or raises an error in other cases"
        elif pair.base.relation.columns and not pair.head.outputs:
            yield "changed", "no longer returns what it did"
        return
    if kind in ("policy", "tag"):
        if diff.rows:
            yield "changed", "changes what readers see" if kind == "policy" else "carries other masks"
        return
    after = _ways_to_call(pair.head.relation)
    if lost := sorted(_ways_to_call(pair.base.relation) - after):
        yield "removed", f"can no longer be called with {words.listed(list(map(words.code, lost)))}"
    columns = (name.partition(") ")[2] for name in diff.removed if name.startswith(tuple(after)))
    if gone := [words.code(name) for name in dict.fromkeys(columns) if name]:
        yield "removed", f"no longer returns {words.listed(gone)}"
    if diff.changed:
        yield "changed", "gives other results" if kind == "function" else "runs with other options"


def _of_calls(pair: TablePair) -> str:
    if not (pair.base.outputs and pair.head.outputs):
        return "is now called" if pair.head.outputs else "is no longer called"
    names = [name.partition(" of call ")[0] for name in pair.diff.changed if not name.startswith("call ")]
    if names and not pair.reshaped:
        return f"is called with another {words.listed([words.code(name) for name in dict.fromkeys(names)])}"
    return "is called in another way"


class _RoutineWording(EditWording):
    def edits(self) -> Iterator[Edit]:
        pair = self._pair
        name = words.table(self._finding.dataset)
        if object_kind(pair.table) == "call":
            if pair.edited and pair.differs:
                yield self._edit("redefined", f"{name} {_of_calls(pair)}")
            return
        if not is_run(pair.table) and (pair.is_new or pair.diff.gone):
            yield from super().edits()
            return
        said = [said for _, said in _differences(pair)] + list(filter(None, [withdrawn_grants(pair)]))
        yield from (self._edit("redefined", f"{name} {one}") for one in said)
        # Only the tables that a procedure writes tell whether it still does the same.
        is_sound = not (
            self._finding.failure or any(one.unreadable or one.faults for one in pair.head.outputs)
        )
        if is_sound and not said and object_kind(pair.table) != "procedure" and pair.base.outputs:
            yield self._edit("refactored", f"{name} is rewritten and gives the same result")


class RoutineRows(ObjectRows):
    def __init__(self, finding: Finding, findings: dict[str, Finding], index: DependencyIndex) -> None:
        super().__init__(finding, findings, index)
        self.wording = _RoutineWording(finding)

    def impacts(self) -> Iterator[Impact]:
        finding, pair = self._finding, self._pair
        origin = LineagePath((Hop(finding.node()),), "parsed")
        if object_kind(pair.table) == "call":  # The tables that the procedure writes tell of it.
            return
        if finding.failure:
            if not self._fails_on_its_tables:
                yield from (row for row in self._failure_rows(finding.failure) if row.column is None)
        elif pair.diff.gone:
            yield self._row(None, "removed", origin, "is deleted")
        elif pair.is_new and not is_run(pair.table):
            if pair.edited and not pair.head.relation.gone:
                yield self._row(None, "added", origin, "is new")
        else:
            path = (best(finding.paths) or origin).ending_at(finding.node())
            cause = "" if path.is_origin else f", through {words.column(path.hops[-2].node)}"
            yield from (self._row(None, effect, path, said + cause) for effect, said in _differences(pair))
            if withdrawn := withdrawn_grants(pair):
                yield self._row(None, "changed", origin, withdrawn)

    @cached_property
    def is_edited(self) -> bool:
        pair, path = self._pair, self._finding.table_path
        is_own = pair.is_new or pair.diff.gone or not pair.differs or not path or path.is_origin
        return (pair.edited and is_own) or bool(withdrawn_grants(pair))
