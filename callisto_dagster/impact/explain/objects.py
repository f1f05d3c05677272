"""The impacts on the objects that have no columns: tasks, pipes, alerts, stages, formats and sequences."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.impact.explain.cautions import withdrawn_grants
from callisto_dagster.impact.explain.edits import EditWording
from callisto_dagster.impact.explain.impacts import ImpactRows
from callisto_dagster.impact.explain.lineage_paths import Finding, LineagePath
from callisto_dagster.impact.explain.options import changed_options
from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.model.objects import CONFIGURED_KINDS, is_run, object_kind
from callisto_dagster.model.report import Edit, Hop, Impact


def has_only_options(finding: Finding) -> bool:
    return object_kind(finding.pair.table) in CONFIGURED_KINDS


class _ObjectWording(EditWording):
    def edits(self) -> Iterator[Edit]:
        """A task and its run have one name, so the run tells only of what the task itself does not."""
        pair = self._pair
        if not is_run(pair.table) and (pair.is_new or pair.diff.gone):
            yield from (
                replace(one, words=f"The {object_kind(pair.table)} {one.words}") for one in super().edits()
            )
        elif pair.base.outputs or not is_run(pair.table):
            for said in filter(None, (changed_options(pair), withdrawn_grants(pair))):
                yield self.said_of_table(said)


class ObjectRows(ImpactRows):
    """What a task or a pipe writes is reported on those tables. Its run is, only if there are none."""

    def __init__(self, finding: Finding, findings: dict[str, Finding], index: DependencyIndex) -> None:
        super().__init__(finding, findings, index)
        self.wording = _ObjectWording(finding)

    def impacts(self) -> Iterator[Impact]:
        finding, pair = self._finding, self._pair
        origin = LineagePath((Hop(finding.node()),), "parsed")
        if finding.failure and not self._fails_on_its_tables:
            yield from self._failure_rows(finding.failure)
        if is_run(pair.table) and not (pair.base.outputs and pair.head.outputs):
            return
        if pair.is_new and pair.edited and not pair.head.relation.gone:
            yield self._row(None, "added", origin, "is new")
        elif pair.diff.gone:
            yield self._row(None, "removed", origin, "is deleted")
        elif said := changed_options(pair):
            yield self._row(None, "changed", finding.table_path or origin, said)
        elif finding.rows and not (self._tables or finding.failure or pair.head.relation.open):
            path = finding.rows
            said = "what it does changes" if path.is_origin else self._rows_words(path)
            yield self._row(None, "changed", path, said)
        if not pair.diff.gone and (withdrawn := withdrawn_grants(pair)):
            yield self._row(None, "changed", origin, withdrawn)

    @cached_property
    def _tables(self) -> list[str]:
        """The tables that a run writes."""
        outputs = self._pair.head.outputs if is_run(self._pair.table) else ()
        return [name for output in outputs for name in output.unit.writes if not object_kind(name)]

    @property
    def _fails_on_its_tables(self) -> bool:
        """Whether the failures of the tables that it writes already tell all of its own."""
        found = [self._findings[name] for name in self._tables if name in self._findings]
        told = {fault.key for one in found for _, fault in one.pair.faults}
        return any(one.failure for one in found) and all(fault.key in told for _, fault in self._pair.faults)

    @cached_property
    def is_edited(self) -> bool:
        pair, path = self._pair, self._finding.table_path
        starts_here = not path or path.hops[0].node.dataset == self._finding.dataset
        if is_run(pair.table):
            return starts_here and (pair.edited or bool(changed_options(pair)))
        return (pair.edited and (pair.is_new or pair.diff.gone or starts_here)) or bool(
            withdrawn_grants(pair)
        )
