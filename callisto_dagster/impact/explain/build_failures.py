"""Explains why a table cannot be built: its own SQL fails, or it is blocked by an input that fails."""

from dataclasses import replace

from callisto_dagster.impact.explain.lineage_paths import BuildFailure, Finding, LineagePath, best
from callisto_dagster.impact.units.script_units import BodyUnit
from callisto_dagster.impact.units.unit import CREATING_KINDS, Fault, Output
from callisto_dagster.model.names import EVIDENCE_RANK, weakest
from callisto_dagster.model.objects import object_kind
from callisto_dagster.model.report import Effect, Hop

_NAME_FAULTS = ("unknown_column", "ambiguous_column", "duplicate_column", "contract")


def find_build_failure(finding: Finding, findings: dict[str, Finding]) -> BuildFailure | None:
    """A failed input takes precedence, unless the table's own fault has stronger evidence."""
    failing, blocked = _failing(finding, findings), blocked_by_input(finding, findings)
    if failing is None or blocked is None:
        return failing or blocked
    if EVIDENCE_RANK[failing.path.evidence] < EVIDENCE_RANK[blocked.path.evidence]:
        return failing
    if failing.path.evidence == blocked.path.evidence and _can_still_be_read(findings[blocked.parent or ""]):
        return failing
    blocked.faults = failing.faults
    return blocked


def _can_still_be_read(parent: Finding) -> bool:
    """Whether only a task or the like fails, so that a reader still meets the table as DDL leaves it."""
    filling = [one for one in parent.pair.head.outputs if one.reads or one.faults]
    bodies = [one for one in filling if isinstance(one.unit, BodyUnit)]
    return bool(bodies) and all(one.kinds.isdisjoint(CREATING_KINDS) for one in filling)


def causes(fault: Fault, output: Output, findings: dict[str, Finding]) -> list[tuple[Finding, str]]:
    """The inputs' columns whose removal, addition or new type explains the fault."""
    tables = [table for table in fault.tables if table in findings] or list(output.reads)
    sources = [findings[table] for table in tables if table in findings and table != output.table]
    if fault.kind in _NAME_FAULTS:
        name = fault.name
        spellings = (name, name.rpartition(".")[2])
        return [(source, n) for source in sources for n in dict.fromkeys(spellings) if n in source.shape]
    if fault.kind == "type":
        return [(source, name) for source in sources for name in source.pair.retyped if name in source.values]
    if fault.kind in ("missing_table", "broken", "stale"):
        return []
    return [(source, name) for source in sources for name in source.shape]


def _failing(finding: Finding, findings: dict[str, Finding]) -> BuildFailure | None:
    if not finding.pair.faults:
        return None
    blamed = sorted(
        ((blame(finding, output, fault, findings), output, fault) for output, fault in finding.pair.faults),
        key=lambda found: (EVIDENCE_RANK[found[0].evidence], found[0].is_origin, found[2].line or 0),
    )
    failure = BuildFailure("fails", blamed[0][0], [(output, fault) for _, output, fault in blamed])
    broken: dict[tuple[str, str | None], LineagePath] = {}
    for output, fault in failure.faults:
        for source, name in causes(fault, output, findings):
            if fault.kind in ("unknown_column", "type"):
                broken[source.pair.table, name] = source.shape.get(name) or source.values[name]
    for column, link in finding.every_link():
        if column is not None and (path := broken.get((link.table, link.column))):
            _keep_best(failure, column, path.to(finding.node(column), link.evidence, link.type), finding)
    return failure


def blame(finding: Finding, output: Output, fault: Fault, findings: dict[str, Finding]) -> LineagePath:
    """The path from the change that caused the fault."""
    node = finding.node()
    found = [
        source.shape.get(name) or source.values[name] for source, name in causes(fault, output, findings)
    ]
    others = (table for table in (*fault.tables, *output.reads) if table != output.table)
    inputs = [findings[table] for table in others if table in findings]
    found += [source.table_path for source in inputs if source.table_path and source.pair.diff.gone]
    if not found and not finding.pair.edited:
        found = [source.table_path for source in inputs if source.table_path]
    if cause := best(found):
        return cause.to(node, fault.evidence, "DIRECT")
    # This SQL already had errors at the base, so a new one that no input explains may be our misreading.
    misread = any(fault.line and other.faults for other in finding.pair.base.outputs)
    return LineagePath((Hop(node),), "inferred" if misread else fault.evidence)


def blocked_by_input(finding: Finding, findings: dict[str, Finding]) -> BuildFailure | None:
    waits = [
        (parent.failure.path.to(finding.node(), evidence, "DIRECT"), parent)
        for output in finding.pair.head.outputs
        if not output.unit.is_applied
        for table, evidence in output.reads.items()
        if table != output.table and (parent := findings.get(table)) and parent.failure
        if not _spares_its_callers(parent, finding)
    ]
    if not waits:
        return None
    path, parent = min(waits, key=lambda wait: wait[0].rank)
    # dbt inlines an ephemeral model into its readers, so they fail with it.
    pasted = any(p.failure and p.failure.effect == "fails" and p.pair.head.is_ephemeral for _, p in waits)
    pasted |= object_kind(parent.pair.table) in ("function", "policy")
    # A query of a stale stream is an error.
    pasted |= any(fault.kind == "stale" and "stream" in one.kinds for one, fault in parent.pair.faults)
    effect: Effect = "fails" if pasted or path.hops[-1].evidence == "inferred" else "blocked"
    failure = BuildFailure(effect, path, [], parent.pair.table)
    for column, link in finding.every_link():
        broken = source.failure.columns if (source := findings.get(link.table)) and source.failure else {}
        if column is not None and (cause := broken.get(link.column or "")):
            _keep_best(failure, column, cause.to(finding.node(column), link.evidence, link.type), finding)
    return failure


def _spares_its_callers(parent: Finding, caller: Finding) -> bool:
    """A caller has a function's fault itself, unless it calls another overload."""
    is_overloaded = len(parent.pair.head.relation.definitions) > 1
    return object_kind(parent.pair.table) == "function" and (is_overloaded or bool(caller.pair.faults))


def _keep_best(failure: BuildFailure, column: str, path: LineagePath, finding: Finding) -> None:
    if column not in failure.columns and finding.pair.base.relation.column(column) is None:
        return
    if column not in failure.columns or path.rank < failure.columns[column].rank:
        failure.columns[column] = replace(path, evidence=weakest(path.evidence, failure.path.evidence))
