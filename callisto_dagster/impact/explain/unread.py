"""Lists what the change edits or reaches and that could not be read or compared, which prevents `safe`."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from callisto_dagster.impact.explain import words
from callisto_dagster.impact.explain.lineage_paths import Finding
from callisto_dagster.impact.explain.script_pieces import pieces_of, replaced_pieces
from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.table_pair import TablePair
from callisto_dagster.impact.propagate.writer_index import BASE, HEAD
from callisto_dagster.impact.units.models import ModelUnit
from callisto_dagster.impact.units.unit import Output
from callisto_dagster.model.code import SCRIPT_KINDS, Skipped, Unreadable
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.report import Caution, Unanalysed
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.accounting import unmatched
from callisto_dagster.readers.part import WORD, skim
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.readers.unread.mentions import TableMention, mentions


def as_unanalysed(why: Unreadable, downstream: tuple[Dataset, ...] = ()) -> Unanalysed:
    return Unanalysed(file=why.file or None, reason=str(why), line=why.line, downstream=downstream)


def unanalysed_parts(
    finding: Finding, propagation: Propagation, index: DependencyIndex
) -> Iterator[Unanalysed]:
    pair = finding.pair
    for why in (*_unreadable(pair, propagation), *_not_compared(pair), *_doubts(finding, index)):
        yield as_unanalysed(why, _downstream(pair.table, propagation, index))
    for output in pair.head.outputs:
        for piece in output.unread_branches:
            reason = f"{piece.what} changes, and what that does cannot be followed"
            yield as_unanalysed(Unreadable(output.unit.file or "", reason, piece.remedy))
        hooks = set(WORD.findall(" ".join(hook.sql for hook in output.unseen_hooks).lower()))
        if named := [words.code(name) for name in pair.diff.removed if name.lower() in hooks]:
            reason = f"a hook that cannot be followed names {words.listed(named)}, which the change removes"
            yield as_unanalysed(Unreadable(output.unit.file or "", reason, "Review the hook yourself."))


def _unreadable(pair: TablePair, propagation: Propagation) -> Iterator[Unreadable]:
    for output in pair.head.outputs:
        is_edited, is_reached = output.unit.differs and pair.edited, output.unit in propagation.reached
        if output.unit.is_check:  # a test shapes no data, and fails only if an input loses something
            inputs = (propagation.pairs[table].diff for table in output.reads if table in propagation.pairs)
            is_edited, is_reached = False, is_reached and any(one.removed or one.gone for one in inputs)
        is_refused = any(fault.kind == "syntax" and fault.evidence == "parsed" for _, fault in pair.faults)
        if output.unreadable and (is_edited or is_reached) and not is_refused:
            yield output.unreadable
    if pair.edited and not any(output.unreadable or _is_compiled(output) for output in pair.head.outputs):
        # An unreadable base leaves nothing to compare with. That does not matter for a deleted model.
        for output in pair.base.outputs:
            is_needed = pair.head.outputs or not isinstance(output.unit, ModelUnit)
            if output.unreadable and output.unit.differs and is_needed and not output.unit.is_check:
                yield replace(output.unreadable, reason=f"at the base, {output.unreadable.reason}")


def _not_compared(pair: TablePair) -> Iterator[Unreadable]:
    """Edited SQL that fails to bind on both sides. Two equal failures do not prove equal results."""
    if pair.faults or not pair.edited:
        return
    before = {without_layout(output.code) for output in pair.base.outputs}
    for output in pair.head.outputs:
        if not output.faults or not output.unit.differs or output.unit.is_check or output.unreadable:
            continue
        # If the rows differ, every column is already reported as changed.
        if without_layout(output.code) not in before and not (output.kinds and pair.diff.rows):
            fault = output.faults[0]
            reason = f"it does not bind at the base either ({fault.message}), so the two cannot be compared"
            remedy = "Mend it, or refresh the schemas that it reads."
            yield Unreadable(output.unit.file or "", reason, remedy, fault.line)


def _doubts(finding: Finding, index: DependencyIndex) -> Iterator[Unreadable]:
    """The guesses that a failure or a table's identity rests on."""
    pair = finding.pair
    if finding.failure and finding.failure.effect == "fails" and finding.failure.path.evidence == "inferred":
        for output, fault in finding.failure.faults:
            if fault.doubt:
                yield replace(fault.doubt, file=output.unit.file or "", line=fault.line)
    if pair.differs and (doubts := index.names.doubts.get(pair.table)):
        options = words.listed([words.code(name) for name in sorted(doubts)])
        yield Unreadable(
            next((o.unit.file or "" for o in pair.outputs), ""),
            f"cannot tell whether {options} {'are' if len(doubts) > 1 else 'is'} the table that it builds",
            "Name the table in full in its SQL, `table_paths` or `variables`, or ingest its job's events.",
        )


def _is_compiled(output: Output) -> bool:
    return isinstance(output.unit, ModelUnit) and output.unit.from_manifest


def _downstream(table: str, propagation: Propagation, index: DependencyIndex) -> tuple[Dataset, ...]:
    def children(parent: str) -> Iterator[str]:
        for child in propagation.children.get(parent, ()):
            pair = propagation.pairs[child]
            if parent in pair.reads and all(output.unit.kind != "test" for output in pair.head.outputs):
                yield child

    return tuple(map(index.names.dataset, reachable([table], children)))


def skipped_differences(propagation: Propagation, index: DependencyIndex) -> Iterator[Unanalysed]:
    """The statements, options and hooks that no fingerprint covers and that only one side has."""

    def matters(piece: Skipped) -> bool:
        pair = propagation.pairs.get(piece.table or "")
        return pair is None or not (pair.is_new or pair.diff.gone)

    sides = [
        [piece for piece in _skipped(side, propagation, index) if matters(piece)] for side in (BASE, HEAD)
    ]
    return map(as_unanalysed, unmatched(*sides))


def _skipped(side: int, propagation: Propagation, index: DependencyIndex) -> Iterator[Skipped]:
    code_index = index.repository.sides[side]
    yield from replaced_pieces(propagation, index) if side == BASE else ()
    for definition in index.repository.differing_definitions(side):
        if definition.kind not in SCRIPT_KINDS:
            continue
        yield from (replace(one, file=definition.file) for one in code_index.rendering(definition).skipped)
        for statements in code_index.scripts(definition):
            for piece in pieces_of(statements, definition, side, index):
                if piece.unless_defined and index.names.is_defined(
                    index.names.read(piece.unless_defined, definition)
                ):
                    continue
                table = piece.table and index.names.written(piece.table, definition)
                line = statements.variant.file_line(piece.line or 1)
                yield replace(piece, file=definition.file, line=line, table=table)
    for pair in propagation.pairs.values():
        states = (pair.base, pair.head)
        # Hooks can be compared only if the model was rendered on both sides.
        if all(one.kinds and not _is_compiled(one) for state in states for one in state.outputs):
            for output in states[side].outputs:
                yield from (replace(piece, file=output.unit.file or "") for piece in output.skipped)


def unread_readers(findings: dict[str, Finding], index: DependencyIndex) -> Iterator[Unanalysed | Caution]:
    """Unread files that name a changed table: unanalysed if they may lose a column, else a warning."""
    head = index.repository.sides[HEAD].codebase
    differing = {
        index.names.name(table): finding
        for table, finding in findings.items()
        if finding.pair.differs
        and not (finding.pair.is_new or any(output.unit.is_check for output in finding.pair.head.outputs))
        and (_lost(finding.pair) or finding.pair.diff.gone or finding.values or finding.rows)
    }
    noted: dict[str, list[str]] = defaultdict(list)
    for mention in mentions(head.unread, differing, index.names.is_other):
        finding = differing[mention.table]
        if reason := _at_risk(finding, mention):
            yield as_unanalysed(Unreadable(mention.file, reason, "Review it yourself.", mention.line))
        elif (
            finding.rows or mention.takes_all or any(name.lower() in mention.names for name in finding.values)
        ):
            noted[mention.file].append(words.table(finding.dataset))
    for file, tables in noted.items():
        said = f"{words.code(file)} is not read, and names {words.listed(tables, 3)}, whose data changes."
        yield Caution(kind="unread_reader", words=said, file=file)
    touched = (table for table, one in findings.items() if one.pair.differs or one.pair.edited)
    names = {last_part(index.names.name(table)) for table in touched}
    for problem in dict.fromkeys((*head.problems, *head.unlisted.problems(names))):
        is_properties = problem.file.endswith((".yml", ".yaml")) and problem.file in head.tree.files
        if is_properties and not names.isdisjoint(WORD.findall(skim(head.tree, problem.file).lower())):
            yield as_unanalysed(problem)


def _lost(pair: TablePair) -> list[str]:
    """The columns that are removed, or that have another type."""
    return [*pair.diff.removed, *pair.retyped]


def _at_risk(finding: Finding, mention: TableMention) -> str | None:
    table, pair = words.table(finding.dataset), finding.pair
    if pair.diff.gone or pair.turns_ephemeral:
        return f"it {mention.words}, and names {table}, which goes"
    lost = list(pair.diff.removed) if mention.only_declares else _lost(pair)
    named = [name for name in lost if set(WORD.findall(name.lower())) <= set(mention.names)]
    if not (named or (lost and mention.takes_all)):
        return None
    columns = words.listed([words.code(name) for name in named or lost], 3)
    fate = "removes" if set(named or lost) <= set(pair.diff.removed) else "removes or retypes"
    return f"it {mention.words}, and may read {columns} of {table}, which the change {fate}"
