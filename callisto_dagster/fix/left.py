"""What a patch does not mend, and the other way out."""

import re
from collections.abc import Iterable, Iterator

from callisto_dagster.fix.columns.plan import ColumnPlan, EditAttempt
from callisto_dagster.fix.columns.sites import sql_sites
from callisto_dagster.fix.patch import exact_text
from callisto_dagster.fix.text import bare, line_at, word_pattern
from callisto_dagster.impact import Analysis
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fix import Fix, LeftReader, Rename
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Report
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.part import WORD

_MACRO = re.compile(r"(?s)\{%-?\s*macro\s+(\w+)(.*?)(?:\{%-?\s*endmacro|\Z)")
_MOST_ALTERNATIVES = 5


def still_failing(analysis: Analysis) -> list[LeftReader]:
    """One entry for each dataset that fails by itself, or is loaded from a field that is gone."""
    names, pairs = analysis.index.names, analysis.propagation.pairs
    faulty = {names.dataset(table) for table, pair in pairs.items() if pair.faults}
    failing = [one for one in analysis.report.impacts if one.effect == "fails" or one.loads_null]
    datasets = {one.dataset for one in failing}
    found: dict[Dataset, LeftReader] = {}
    for impact in failing:
        causes = {hop.node.dataset for hop in impact.path} - {impact.dataset}
        if impact.dataset not in faulty and not causes.isdisjoint(datasets):
            continue
        place = impact.defined_in
        verb = "may fail" if impact.may_break else "fails" if impact.effect == "fails" else "is affected"
        left = LeftReader(
            file=place.file if place else impact.file,
            reason=f"{code(impact.dataset.name)} {verb}: {impact.reason}",
            line=place.line if place else impact.line,
            repository=place.repository if place else None,
            dataset=impact.dataset,
            owners=impact.owners,
        )
        found.setdefault(impact.dataset, left)
    return list(found.values())


def without_patch(analysis: Analysis) -> Fix:
    return Fix(left=tuple(still_failing(analysis)), warnings=tuple(inexact_renames(analysis.report, ())))


def inexact_renames(report: Report, exact: Iterable[Rename]) -> Iterator[str]:
    """The columns that the report calls renamed, and whose values change as well."""
    mended = {(one.dataset, one.column) for one in exact}
    for edit in (one for one in report.edits if one.column and (one.dataset, one.column) not in mended):
        if edit.kind == "renamed" and edit.column and edit.renamed_to:
            yield (
                f"{code(edit.renamed_to)} of {code(edit.dataset.name)} may hold other values than "
                f"{code(edit.column)} did, so its readers are not moved to it."
            )


def not_read(report: Report, head: Codebase, renames: Iterable[Rename]) -> Iterator[LeftReader]:
    """The code that the change reaches, that could not be read, and that may use an old name."""
    olds = [
        bare(one.column.rpartition(".")[2]) if one.column else last_part(one.dataset.name) for one in renames
    ]
    edited = {one.file for one in report.edits if one.kind in ("renamed", "created", "deleted")}
    for item in report.unanalysed:
        text = exact_text(head.tree, item.file or "")
        if not text or (item.file not in edited and re.search(word_pattern(*olds), text)):
            owners = head.code_owners.of(item.file) if item.file else ()
            yield LeftReader(file=item.file, reason=item.reason, line=item.line, owners=owners)


def without_proof(plan: ColumnPlan, head: Codebase, patched: Analysis) -> Iterator[LeftReader]:
    """The readers that do not fail, but that give something else and that no edit could mend."""
    for reader, attempt in plan.attempts.items():
        if attempt.proposal is None and not reader.fails:
            dataset = patched.index.names.dataset(reader.writes[0])
            reason = f"{code(dataset.name)} may give other results, and no edit was proved to mend it"
            yield LeftReader(
                file=reader.file, reason=reason, dataset=dataset, owners=head.owners(reader.definition)
            )


def in_macros(plan: ColumnPlan, head: Codebase) -> Iterator[LeftReader]:
    """The macros that name an old column for a reader. Other callers may still need that name."""
    attempts = [one for one in plan.attempts.values() if not one.proposal or one.proposal.keeps_references]
    files = [file for file in head.tree.files if attempts and "macros/" in file and file.endswith(".sql")]
    macros = {
        found[1]: (file, found) for file in files for found in _MACRO.finditer(exact_text(head.tree, file))
    }

    def called(text: str) -> list[str]:
        words = set(WORD.findall(text))
        return [name for name in macros if name in words or name.partition("__")[2] in words]

    for attempt in attempts:
        olds = _missing_names(attempt)
        first = called(exact_text(head.tree, attempt.mending.reader.file)) if olds else []
        for name in reachable(first, lambda name: called(macros[name][1][2])):
            file, found = macros[name]
            for site in list(sql_sites(file, "{%" + found[2], olds, found.start(2) - 2))[:1]:
                fate = "; its callers get the old name by an alias" if attempt.proposal else ""
                reason = (
                    f"the macro {code(name)} names {code(site.word)}, and a shared macro is not edited{fate}"
                )
                line = line_at(found.string, site.start)
                yield LeftReader(file=file, reason=reason, line=line, owners=head.code_owners.of(file))


def _missing_names(attempt: EditAttempt) -> list[str]:
    goal = attempt.mending.goal
    return [bare(name.old) for name in goal.names if ("unknown_column", name.old) in goal.unmended.errors]


def alternatives(renames: Iterable[Rename]) -> tuple[str, ...]:
    return tuple(map(_alternative, renames))[:_MOST_ALTERNATIVES]


def _alternative(rename: Rename) -> str:
    table = code(rename.dataset.name)
    if rename.column is None:
        return f"Keep {table} as a view of {code(rename.to)}, until the remaining readers have moved."
    old = rename.column.rpartition(".")[2]
    return (
        f"Keep {code(old)} beside {code(rename.to)} in {table}, with the same values, "
        "until the remaining readers have moved."
    )
