"""Analyses a change to a repository, or a hypothetical one, and builds the report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from callisto_dagster.impact.explain.attribution import attribute
from callisto_dagster.impact.explain.cautions import cautions, fixed
from callisto_dagster.impact.explain.consumers import ConsumerRows, FieldPaths, has_fields, unread_fields
from callisto_dagster.impact.explain.impacts import ImpactRows, ranked
from callisto_dagster.impact.explain.lineage_paths import Finding
from callisto_dagster.impact.explain.objects import ObjectRows, has_only_options
from callisto_dagster.impact.explain.quoting.own_files import OwnFiles
from callisto_dagster.impact.explain.quoting.redaction import redacted, redacted_files
from callisto_dagster.impact.explain.routines import RoutineRows, is_routine
from callisto_dagster.impact.explain.streams import shared_streams
from callisto_dagster.impact.explain.unread import (
    as_unanalysed,
    skipped_differences,
    unanalysed_parts,
    unread_readers,
)
from callisto_dagster.impact.propagate.catalog_reader import CatalogReader, is_table
from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.names import Names
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.walk import walk
from callisto_dagster.impact.propagate.writer_index import BASE, HEAD, WriterIndex
from callisto_dagster.impact.rows.effects import RowEffects
from callisto_dagster.impact.tagged.flows import new_flows
from callisto_dagster.impact.tagged.tags import RegisteredTags
from callisto_dagster.impact.units.avro import AvroDatasets, review_avro
from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.grants import GrantReview
from callisto_dagster.impact.units.hypothetical import HypotheticalChange, HypotheticalEdit
from callisto_dagster.impact.units.jobs import EditedJob
from callisto_dagster.impact.units.parsed_sql import ParsedSql
from callisto_dagster.model.code import ChosenDialect
from callisto_dagster.model.report import Caution, Impact, Report, Unanalysed, Verdict
from callisto_dagster.model.runtime import TouchedJob
from callisto_dagster.model.tables.catalog import JobRow
from callisto_dagster.readers.accounting import with_unread
from callisto_dagster.readers.reader import Change

_WITH_SQL = ("script", "migration", "model", "consumer")


@dataclass(frozen=True)
class RepositoryContext:
    """What the catalog knows about the repository under review."""

    catalog: CatalogReader
    # The catalog's jobs by the file that holds their code.
    jobs: Mapping[str, Sequence[JobRow]] = field(default_factory=dict)
    # The namespaces that the repository builds tables in, the main one first.
    namespaces: Sequence[str] = ()
    avro_datasets: AvroDatasets = lambda path, records: ()
    # The change is already merged, so the catalog may show what its migrations did.
    merged: bool = False
    # Fills as SQL is parsed, so that analysing another head of the same repository parses only what is new.
    parsed: dict[tuple[object, ...], ParsedSql] = field(default_factory=dict)
    registered_tags: RegisteredTags = field(default_factory=dict)


@dataclass(frozen=True)
class Analysis:
    # The caller adds the commits, the runtime comparisons and the coverage.
    report: Report
    touched: list[TouchedJob]
    # What the report was made from.
    index: DependencyIndex
    propagation: Propagation


def analyse(change: Change, context: RepositoryContext) -> Analysis:
    index = _index(change, context)
    avro = review_avro(change, index.names, context.avro_datasets)
    index.add(BASE, avro.base)
    index.add(HEAD, avro.head)
    index.add(HEAD, GrantReview(index.repository).units())
    unread = [
        (row, why)
        for why in change.unreadable
        for row in context.jobs.get(why.file, ())
        if why.file not in change.head.files
        or why.file in change.head.programs
        or why in change.head.problems
    ]
    index.add(HEAD, [EditedJob(row, why, index.names) for row, why in unread])
    files = list(map(as_unanalysed, change.unreadable))
    unanalysed = files + avro.unanalysed
    # Where tagged data goes depends on tags and types far upstream, which a stub lacks.
    for may_stub in (not any(index.exposures.gained_reads()), False):
        propagation = walk(index, may_stub)
        report, findings = _report(change, context, index, propagation, unanalysed, avro.cautions)
        if not (report.tagged and propagation.has_stubs):
            break
    accounted = with_unread(change.changed_files, ((item.file, item.reason) for item in report.unanalysed))
    dialects = {
        ChosenDialect(one.dialect, one.dialect_source) for one in change.edited if one.kind in _WITH_SQL
    }
    report = replace(
        report,
        changed_files=redacted_files(accounted),
        dialects=tuple(sorted(dialects)),
        files=tuple(found.file for found in accounted if found.status != "ignored"),
        files_analysed=sum(found.status == "read" for found in accounted),
        jobs_read_by_name=change.head.jobs_read_by_name,
    )
    touched = [job for finding in findings.values() for job in _touched(finding, index)]
    touched += [TouchedJob(job=row.job) for row, _ in unread]
    return Analysis(report, list(dict.fromkeys(touched)), index, propagation)


def analyse_hypothesis(
    hypothesis: HypotheticalChange, unchanged: Change, context: RepositoryContext
) -> Report:
    index = _index(unchanged, context)
    index.add(HEAD, [HypotheticalEdit(hypothesis, index.names.key(hypothesis.dataset))])
    return _report(unchanged, context, index, walk(index), [], [])[0]


def _index(change: Change, context: RepositoryContext) -> DependencyIndex:
    def in_catalog() -> list[str]:
        rows = filter(is_table, context.catalog.datasets())
        return [
            row.name for row in rows if row.namespace in context.namespaces or row.platform == "snowflake"
        ]

    base = CodeIndex(change.base, None, in_catalog, context.parsed)
    sides = [base, CodeIndex(change.head, base, in_catalog)]
    dialect = next((found.dialect for found in change.edited if found.kind != "avro"), "repository")
    names = Names(context.catalog, sides, context.namespaces, dialect)
    files = {row.job: file for file, rows in context.jobs.items() for row in rows}
    return DependencyIndex(change, WriterIndex(change, sides, names, context.catalog, context.merged), files)


def _report(
    change: Change,
    context: RepositoryContext,
    index: DependencyIndex,
    propagation: Propagation,
    unanalysed: list[Unanalysed],
    warnings: list[Caution],
) -> tuple[Report, dict[str, Finding]]:
    files = OwnFiles(change.base.tree, change.head.tree, change.files)
    findings = attribute(propagation, index.names, files)
    paths = FieldPaths(findings)
    tables = {
        table: ConsumerRows(one, findings, index, paths)
        if has_fields(one)
        else _rows_for(one)(one, findings, index)
        for table, one in findings.items()
    }
    impacts = ranked([impact for rows in tables.values() for impact in rows.impacts()])
    others = list(unread_readers(findings, index))
    unreadable = _merged(
        [
            *(
                item
                for finding in findings.values()
                if not has_fields(finding)
                for item in unanalysed_parts(finding, propagation, index)
            ),
            *(
                as_unanalysed(why)
                for finding in filter(has_fields, findings.values())
                for why in unread_fields(finding, findings)
            ),
            *unanalysed,
            *skipped_differences(propagation, index),
            *(item for item in others if isinstance(item, Unanalysed)),
        ]
    )
    doubted = {item.file for item in unreadable}
    already_fixed = tuple(
        item for finding in findings.values() for item in fixed(finding, findings, propagation)
    )
    quiet = {item.dataset for item in already_fixed}
    edited = (rows for rows in tables.values() if rows.is_edited and not rows.is_test)
    edits = (edit for rows in edited for edit in rows.wording.edits())
    effects = RowEffects(propagation, index, lambda table, one: tables[table].wording.statements.quoted(one))
    report = Report(
        verdict=_verdict(impacts, unreadable),
        impacts=impacts,
        unanalysed=unreadable,
        edits=tuple(
            edit
            for edit in edits
            if not (edit.kind == "refactored" and (edit.dataset in quiet or edit.file in doubted))
        ),
        row_effects=effects.all(),
        fixed=already_fixed,
        tagged=new_flows(tables, propagation, index, context.registered_tags),
        warnings=(
            *warnings,
            *shared_streams(propagation, index),
            *(
                item
                for finding in findings.values()
                if not is_routine(finding)
                for item in cautions(finding, index.names)
            ),
            *(item for item in others if isinstance(item, Caution) and item.file not in doubted),
        ),
    )
    return redacted(report, files), findings


def _rows_for(finding: Finding) -> type[ImpactRows]:
    if is_routine(finding):
        return RoutineRows
    return ObjectRows if has_only_options(finding) else ImpactRows


def _verdict(impacts: Sequence[Impact], unanalysed: Sequence[Unanalysed]) -> Verdict:
    if any(impact.effect == "fails" and not impact.may_break for impact in impacts):
        return "breaks"
    if unanalysed:
        return "unknown"
    return "changes" if any(impact.effect != "added" for impact in impacts) else "safe"


def _merged(items: Iterable[Unanalysed]) -> tuple[Unanalysed, ...]:
    """Merges entries with the same file and reason, which a file that writes several tables produces."""
    merged: dict[tuple[str | None, str], Unanalysed] = {}
    for item in items:
        first = merged.setdefault((item.file, item.reason), item)
        downstream = tuple(dict.fromkeys(first.downstream + item.downstream))
        merged[item.file, item.reason] = replace(first, downstream=downstream)
    return tuple(merged.values())


def _touched(finding: Finding, index: DependencyIndex) -> Iterable[TouchedJob]:
    """The edited jobs whose runtime to compare. Refactors count: the same result may cost more to scan."""
    pair = finding.pair
    before = {output.unit.id: output.sql for output in pair.base.outputs}
    for output in pair.head.outputs if pair.edited else ():
        unit = output.unit
        is_job = unit.kind != "test" and unit.sequence is None and not unit.tool
        if isinstance(unit, DefinedUnit) and unit.differs and is_job:
            yield TouchedJob(
                dbt_unique_id=unit.definition.unique_id,
                target=index.names.name(unit.writes[-1]),
                path=unit.file,
                dialect=unit.definition.dialect,
                base_sql=before.get(unit.id) or None,
                head_sql=output.sql or None,
            )
