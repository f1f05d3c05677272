"""Explains what a change does to a consumer that code defines, field by field."""

from collections.abc import Iterator, Mapping
from dataclasses import replace as changed
from functools import cached_property

from msgspec.structs import replace

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.explain.build_failures import blame, blocked_by_input, causes
from callisto_dagster.impact.explain.edits import EditWording
from callisto_dagster.impact.explain.impacts import ImpactRows
from callisto_dagster.impact.explain.lineage_paths import Finding, LineagePath, best
from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.relation_diff import by_name
from callisto_dagster.impact.units.consumers import CatalogConsumer, code_of, is_named
from callisto_dagster.impact.units.unit import Fault, Output, TableState
from callisto_dagster.model.code import STAND_IN, Unreadable
from callisto_dagster.model.names import EVIDENCE_RANK
from callisto_dagster.model.report import CodePlace, Effect, Hop, Impact
from callisto_dagster.readers.part import WORD, grouped
from callisto_dagster.sql.fields import BoundField


def has_fields(finding: Finding) -> bool:
    return any(output.fields is not None for output in finding.pair.head.outputs)


def _fields(state: TableState) -> Mapping[str, BoundField]:
    return next((output.fields for output in state.outputs if output.fields is not None), {})


class FieldPaths:
    """Leads the path of a field's difference through the other fields that it uses, such as a tile's."""

    def __init__(self, findings: dict[str, Finding]) -> None:
        self._findings = findings
        self._consumers = {
            (output.unit.tool, output.unit.name): finding
            for finding in findings.values()
            for output in finding.pair.outputs
            if output.unit.tool
        }
        self._rerouted: set[tuple[str, str]] = set()
        self._faults = {
            table: grouped((fault.field, (output, fault)) for output, fault in finding.pair.faults)
            for table, finding in findings.items()
        }
        for finding in filter(has_fields, findings.values()):
            for name in list(finding.values):
                self._value_path(finding, name)

    def _used(self, finding: Finding, name: str | None) -> Iterator[tuple[Finding, str]]:
        tool = next(output.unit.tool for output in finding.pair.outputs if output.unit.tool)
        sides = (_fields(state).get(name or "") for state in (finding.pair.head, finding.pair.base))
        for use in dict.fromkeys(use for bound in sides if bound for use in bound.field.uses):
            if source := self._consumers.get((tool, use.consumer)):
                yield source, use.field

    def _value_path(self, finding: Finding, name: str) -> LineagePath | None:
        if name in finding.values and (finding.pair.table, name) not in self._rerouted:
            self._rerouted.add((finding.pair.table, name))
            used = [self._value_path(*one) for one in self._used(finding, name) if has_fields(one[0])]
            node = finding.node(name)
            if through := best(path for path in used if path and all(hop.node != node for hop in path.hops)):
                finding.values[name] = through.to(node, "parsed", "DIRECT")
        return finding.values.get(name)

    def faults(self, finding: Finding) -> dict[str | None, list[tuple[Output, Fault]]]:
        """The new faults by field. Those of a query that only history shows have none."""
        return self._faults[finding.pair.table]

    def of_fault(
        self, finding: Finding, output: Output, fault: Fault, passed: frozenset[object] = frozenset()
    ) -> LineagePath:
        node, here = finding.node(fault.field or None), (finding.pair.table, fault.field)
        for source, name in self._used(finding, fault.field):
            if (source.pair.table, name) in passed | {here}:
                continue
            for other_output, other in self.faults(source).get(name, ()):
                if (other.kind, other.name) == (fault.kind, fault.name):
                    earlier = self.of_fault(source, other_output, other, passed | {here})
                    return earlier.to(node, fault.evidence, "DIRECT")
            if fault.kind == "broken" and (lost := _path_to_loss(source, name)):
                return lost.to(node, fault.evidence, "DIRECT")
        path = blame(finding, output, fault, self._findings)
        return changed(path.ending_at(node), evidence=fault.evidence if path.is_origin else path.evidence)


def _path_to_loss(finding: Finding, name: str) -> LineagePath | None:
    if finding.pair.diff.gone:
        return LineagePath((Hop(finding.node()),), "parsed")
    return finding.shape.get(name) if name in finding.pair.diff.removed else None


class _FieldWording(EditWording):
    def of_value(self, name: str) -> str:
        if any(fault.field == name for output in self._pair.base.outputs for fault in output.faults):
            return "no longer fails in the same way"
        old, new = self._before.get(name), self._after.get(name)
        texts = [column.expression for column in (old, new) if column]
        is_plain_sql = len(texts) == 2 and all(text and STAND_IN not in text.lower() for text in texts)
        if is_plain_sql and (said := self.statements.of_column(name, (name, name))):
            return said
        return "is defined differently, and may show other values"


class ConsumerRows(ImpactRows):
    """Builds the impacts on one consumer. One field that fails leaves the others as they are."""

    def __init__(
        self, finding: Finding, findings: dict[str, Finding], index: DependencyIndex, paths: FieldPaths
    ) -> None:
        super().__init__(finding, findings, index)
        self.wording, self._paths = _FieldWording(finding), paths
        self._fields = {**_fields(finding.pair.base), **_fields(finding.pair.head)}
        self._failures = list(self._find_failures())
        if self.about.kind in ("dashboard", "workbook", "data_source"):
            self._forget_renames()
        # A field that fails is reported as that, and not also as redefined.
        for name, _, _, _ in self._failures:
            if name is not None:
                finding.values.pop(name, None)

    def _forget_renames(self) -> None:
        """Nothing refers to a tile by its name, so one that shows the same under a new name is unchanged."""
        before, after = by_name(self._pair.base.relation), by_name(self._pair.head.relation)
        for old, new in self.wording.renames.items():
            if old in before and before[old].value == after[new].value:
                del self._finding.shape[old], self._finding.shape[new]

    def _find_failures(self) -> Iterator[tuple[str | None, LineagePath, Output, Fault]]:
        """For each field that fails, its best attested fault."""
        for name, faults in self._paths.faults(self._finding).items():
            own = [(output, fault) for output, fault in faults if not self._is_only_blocked(output, fault)]
            found = [(name, self._paths.of_fault(self._finding, *one), *one) for one in own]
            if found:
                yield min(found, key=lambda one: EVIDENCE_RANK[one[1].evidence])

    def _is_only_blocked(self, output: Output, fault: Fault) -> bool:
        """Whether the column that it misses was lost by a table that itself fails, and so stays as it is."""
        sources = [source for source, _ in causes(fault, output, self._findings)]
        return bool(sources) and all(
            one.failure and one.failure.path.evidence != "inferred" for one in sources
        )

    def impacts(self) -> Iterator[Impact]:
        finding, pair = self._finding, self._pair
        yield from self._failing_fields()
        blocked = blocked_by_input(finding, self._findings)
        if blocked:
            yield from self._failure_rows(blocked)
        yield from self._overrides()
        if pair.is_new:
            if pair.edited and not self._failures:
                yield self._row(None, "added", LineagePath((Hop(finding.node()),), "parsed"), "is new")
            return
        yield from self._shape()
        if not blocked or blocked.path.evidence == "inferred":
            for name, path in finding.values.items():
                yield self._row(name, "changed", path, self._value_words(name, path))
            if finding.rows:
                yield self._row(None, "changed", finding.rows, self._rows_words(finding.rows))

    def _overrides(self) -> Iterator[Impact]:
        """The new fields that may take the place of one in an imported project."""
        earlier = _fields(self._pair.base)
        for name, bound in _fields(self._pair.head).items():
            if bound.field.may_override and name not in earlier and self._pair.edited:
                path = LineagePath((Hop(self._finding.node(name)),), "inferred")
                yield self._row(
                    name, "changed", path, "is new, or overrides what an imported project defines"
                )

    def _failing_fields(self) -> Iterator[Impact]:
        rows = [
            self._row(name, "fails", path, self._failure_words(path, output, fault), fault.line)
            for name, path, output, fault in self._failures
        ]
        first = min(rows, key=lambda row: (EVIDENCE_RANK[row.evidence], len(row.path)), default=None)
        if first and all(row.column for row in rows):
            whole = replace(first.path[-1], node=self._finding.node())
            row = replace(first, column=None, path=(*first.path[:-1], whole))
            # The field may come from a refinement, or from a view that this one extends.
            yield row if row.file == self.about.file else replace(row, file=self.about.file, line=None)
        yield from rows

    def _failure_words(self, path: LineagePath, output: Output, fault: Fault) -> str:
        said = self._fault_words(output, fault)
        source = path.hops[-2].node if path.hops[1:] else None
        is_elsewhere = source and source.dataset != self._finding.dataset
        if source and is_elsewhere and source.namespace == output.unit.tool and fault.kind != "broken":
            used = words.column(source) if source.column else words.table(source)
            is_verb = said.startswith(("still ", "may still "))
            return f"uses {used}, which {said}" if is_verb else f"uses {used}, where {said}"
        return said

    def _value_words(self, name: str, path: LineagePath) -> str:
        source = path.hops[-2].node if path.hops[1:] else None
        if source and source.namespace == self._finding.dataset.namespace:
            return f"uses {words.column(source)}, which changes"
        return super()._value_words(name, path)

    def _row(
        self,
        column: str | None,
        effect: Effect,
        path: LineagePath,
        reason: str,
        line: int | None = None,
        *,
        file: str | None = None,
        through_rows: bool = False,
    ) -> Impact:
        """Places the impact at its field, which may be in another file or another repository."""
        row = super()._row(column or None, effect, path, reason, line, file=file, through_rows=through_rows)
        bound = self._fields.get(column) if column is not None else None
        line = line or (bound.field.line if bound and effect != "removed" else None)
        file = bound.field.file if bound else None
        if stored := next((o.unit.code for o in self._outputs if isinstance(o.unit, CatalogConsumer)), None):
            place = CodePlace(stored.repository, file or stored.file, line or stored.line)
            return replace(row, line=None, defined_in=place)
        owners = self._owners_of(file) if file and file != row.file else ()
        return replace(row, file=file or row.file, line=line, owners=owners or row.owners)

    def _owners_of(self, file: str) -> tuple[str, ...]:
        return self._index.repository.sides[-1].codebase.code_owners.of(file)

    @cached_property
    def is_edited(self) -> bool:
        """A dashboard's SQL changes with the views behind it. That alone does not make it edited."""
        paths = [*self._finding.paths, *(path for _, path, _, _ in self._failures)]
        if self._pair.is_new or any(path.is_origin for path in paths):
            return self._pair.edited
        before, after = (side.codebase.tree.files for side in self._index.repository.sides)
        files = {bound.field.file for bound in self._fields.values()}
        return self._pair.edited and not paths and any(before.get(one) != after.get(one) for one in files)


def unread_fields(finding: Finding, findings: Mapping[str, Finding]) -> Iterator[Unreadable]:
    """The fields that the change edits or reaches and that could not be compared, and unproved failures."""
    pair = finding.pair
    before, after = _fields(pair.base), _fields(pair.head)
    failing = grouped((fault.field, fault) for _, fault in pair.faults)
    unit = next(output.unit for output in pair.head.outputs if output.fields is not None)
    for output in pair.base.outputs if pair.edited else ():
        if output.unreadable and output.unit.differs:
            yield replace(output.unreadable, reason=f"at the base, {output.unreadable.reason}")
    for name, bound in after.items():
        old = before.get(name)
        is_edited = unit.differs and (old is None or code_of(old) != code_of(bound))
        if any(fault.evidence == "parsed" for fault in failing.get(name, ())):
            continue
        why = next((fault.doubt for fault in failing.get(name, ()) if fault.doubt), None)
        if why:
            why = replace(why, file=bound.field.file, line=bound.field.line)
        elif bound.field.is_check:
            why = bound.why_unbound if is_edited or _may_lose_input(bound, findings) else None
        elif is_edited and old and name not in failing:
            why = bound.why_unbound or _at_base(old.why_unbound) or _fails_twice(old, bound)
        elif is_edited or _may_lose_input(bound, findings):
            why = bound.why_unbound
        if why and isinstance(unit, CatalogConsumer):
            place = f"{words.code(f'{why.file}:{why.line or 1}')} of {words.code(unit.code.repository)}"
            yield Unreadable("", f"in {place}, {why.reason}", why.remedy)
        elif why:
            yield why


def _at_base(why: Unreadable | None) -> Unreadable | None:
    return why and replace(why, reason=f"at the base, {why.reason}")


def _fails_twice(old: BoundField, new: BoundField) -> Unreadable | None:
    """Two failures look alike, whatever the edit between them does."""
    if not ((old.errors or old.field.broken) and (new.errors or new.field.broken)):
        return None
    why = new.field.broken.reason if new.field.broken else new.errors[0].message
    reason = f"it fails at the base too ({why}), so the two cannot be compared"
    return Unreadable(
        new.field.file, reason, "Mend it, or refresh the schemas that it reads.", new.field.line
    )


def _may_lose_input(bound: BoundField, findings: Mapping[str, Finding]) -> bool:
    """Whether a table that it reads is deleted, or loses or retypes a column that its code names."""
    named = set(WORD.findall(bound.text.lower()))
    pairs = [findings[table].pair for table in bound.reads if table in findings]
    lost = (name for pair in pairs for name in (*pair.diff.removed, *pair.retyped))
    return any(pair.diff.gone for pair in pairs) or any(is_named(name, named) for name in lost)
