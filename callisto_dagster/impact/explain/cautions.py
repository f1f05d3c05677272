"""The report's notes beside its impacts: consumers that the change already fixes, and deployment warnings."""

from collections.abc import Callable, Iterator

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.explain.build_failures import causes
from callisto_dagster.impact.explain.lineage_paths import Finding
from callisto_dagster.impact.explain.options import lost_grants, of_lost_grants
from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.impact.units.unit import CREATING_KINDS, LostGrant
from callisto_dagster.model.code import Definition
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.objects import RUNS_BY_ITSELF, object_kind
from callisto_dagster.model.report import Caution, Fixed, WarningKind
from callisto_dagster.readers.dbt.build_rules import ColumnChanges, full_refresh_warning, next_run_failure
from callisto_dagster.sql import WriteKind

_REPLACING: frozenset[WriteKind] = CREATING_KINDS | {"overwrite", "truncate"}


def fixed(finding: Finding, findings: dict[str, Finding], propagation: Propagation) -> Iterator[Fixed]:
    """Reports an edited consumer whose old SQL would fail on the head's tables, and whose new SQL binds."""
    pair = finding.pair
    if not pair.edited or pair.faults or pair.diff.gone:
        return
    for output in pair.base.outputs:
        inputs = [
            findings[table] for table in output.reads if table in findings and table not in output.unit.writes
        ]
        if not (output.unit.differs and any(source.pair.differs for source in inputs)):
            continue
        old = {fault.key for fault in output.faults}
        tried = [o for o in propagation.head.try_out(output.unit) if o.table == pair.table]
        faults = [(o, fault) for o in tried for fault in o.faults if fault.key not in old]
        columns = [
            words.column(source.node(name), parts=1)
            for o, fault in faults
            for source, name in causes(fault, o, findings)
        ]
        tables = [words.table(source.dataset) for source in inputs if source.pair.diff.gone]
        if named := list(dict.fromkeys(columns + tables)):
            file = next((o.unit.file for o in pair.head.outputs if o.unit.differs), output.unit.file)
            yield Fixed(dataset=finding.dataset, file=file, reason=f"updated for {words.listed(named, 3)}")


def cautions(finding: Finding, names: Names) -> Iterator[Caution]:
    pair, name = finding.pair, words.table(finding.dataset)

    def caution(kind: WarningKind, said: str) -> Caution:
        file = next((output.unit.file for output in pair.head.outputs if output.unit.file), None)
        return Caution(kind=kind, words=said, dataset=finding.dataset, file=file)

    if finding.failure:
        return
    if said := _by_build_rule(pair, full_refresh_warning):
        yield caution("full_refresh", said)
    if _keeps_history(pair) and not _is_by_task(finding, names) and (differing := _differing(finding)):
        said = f"{name} keeps its earlier rows, and new ones {differing}. Rebuild or backfill it."
        yield caution("history", said)
    before, after = ([r.fingerprint for o in s.outputs for r in o.unloads] for s in (pair.base, pair.head))
    if before != after and not pair.is_new:
        yield caution("unload", f"The files that a hook of {name} unloads to a stage change too.")
    if pair.frozen_view and pair.frozen_view.unit.file:
        said = f"{name} is a `select *` view whose columns change: it fails until its file is run again."
        yield caution("recreate_view", said)
    for output in pair.head.outputs:
        if output.unmatched:
            columns = words.listed([words.code(link.column or "") for link in output.unmatched])
            source = words.table(names.dataset(output.unmatched[0].table))
            said = (
                f"{code(output.unit.name)} reads {source} with logic that cannot be read. "
                f"Nothing in {name} matches {columns} by name, but it may use what it does not pass on."
            )
            yield caution("unmatched", said)
        if output.faults and output.unit.differs and pair.edited and not pair.faults:
            yield caution(
                "already_broken", f"{name} does not bind at the base either: {output.faults[0].message}."
            )


def failing_next_run(pair: TablePair) -> str | None:
    """Why an incremental model's next run fails on its existing table, unless it gets a full refresh."""
    return _by_build_rule(pair, next_run_failure) if pair.differs else None


def changed_increments(pair: TablePair) -> str | None:
    """How the settings differ by which a model takes new rows."""
    base, head = _defined(pair)
    if not (base and head):
        return None
    before, after = base.definition.incremental, head.definition.incremental
    if not (before and after):
        return "becomes incremental" if after else "is no longer incremental" if before else None
    if set(before.unique_key) != set(after.unique_key):
        old, new = (words.code(", ".join(one.unique_key) or "(none)") for one in (before, after))
        return f"its unique key changes from {old} to {new}" if old != new else "its unique key changes"
    return "the settings of its incremental runs change" if before.strategy != after.strategy else None


def grants_lost(pair: TablePair) -> list[LostGrant]:
    """By a dbt model's `grants`, or by SQL."""
    base, head = _defined(pair)
    lost = sorted(base.definition.grants - head.definition.grants) if base and head else []
    return [*(LostGrant(*one, file="") for one in lost), *lost_grants(pair)]


def withdrawn_grants(pair: TablePair) -> str | None:
    return of_lost_grants(grants_lost(pair))


def _defined(pair: TablePair) -> Iterator[DefinedUnit | None]:
    for state in (pair.base, pair.head):
        yield next((o.unit for o in state.outputs if isinstance(o.unit, DefinedUnit)), None)


def _by_build_rule(
    pair: TablePair, rule: Callable[[Definition, Definition, ColumnChanges], str | None]
) -> str | None:
    base, head = _defined(pair)
    if not (base and head) or (head.definition.incremental and head.definition.incremental.is_rebuilt):
        return None
    # dbt widens a text column by itself.
    types = [name for name, (old, new) in pair.retyped.items() if not old.type == new.type == "text"]
    return rule(base.definition, head.definition, ColumnChanges(pair.diff.added, pair.diff.removed, types))


def _keeps_history(pair: TablePair) -> bool:
    """Whether each run adds to the table, so that old rows keep what the old code computed."""
    if pair.is_new:
        return False
    for output in pair.head.outputs:
        if isinstance(output.unit, ModelUnit):
            incremental = output.unit.definition.incremental
            return incremental is not None and not incremental.is_rebuilt
        fills = not output.kinds.isdisjoint({"insert", "merge", "copy"}) and output.unit.sequence is None
        if fills and output.kinds.isdisjoint(_REPLACING):
            return True
    return False


def _is_by_task(finding: Finding, names: Names) -> bool:
    """Whether its rows differ only through a task, as when that is suspended. No backfill helps then."""
    source = finding.rows.hops[-2].node.dataset if finding.rows and not finding.rows.is_origin else None
    tasks = (
        name
        for output in finding.pair.outputs
        for name in output.reads
        if object_kind(name) in RUNS_BY_ITSELF
    )
    return not finding.values and any(names.dataset(task) == source for task in tasks)


def _differing(finding: Finding) -> str:
    columns = [words.code(name) for name, path in finding.values.items() if path.evidence != "inferred"]
    if finding.rows and finding.rows.evidence != "inferred":
        return "will be chosen by other rules"
    return f"will not match them in {words.listed(columns, 3)}" if columns else ""
