"""Which of the skipped pieces of a change's scripts are compared with the other side's."""

from collections.abc import Iterator

from msgspec.structs import replace

from callisto_dagster.impact.propagate.dependency_index import DependencyIndex
from callisto_dagster.impact.propagate.propagation import Propagation
from callisto_dagster.impact.propagate.writer_index import BASE, HEAD
from callisto_dagster.impact.units.definitions import DefinedUnit
from callisto_dagster.impact.units.parsed_sql import ParsedSql
from callisto_dagster.impact.units.script_units import BodyUnit
from callisto_dagster.impact.units.unit import CREATING_KINDS, Output, TableState
from callisto_dagster.model.code import Definition, Skipped
from callisto_dagster.sql.parser.skipping import USE_ROLE

_STARTS_AFRESH = ("the CREATE OR REPLACE SCHEMA statement", "the CREATE OR REPLACE DATABASE statement")


def pieces_of(
    statements: ParsedSql, definition: Definition, side: int, index: DependencyIndex
) -> Iterator[Skipped]:
    sides = index.repository.sides
    is_one_sided = definition.id not in sides[HEAD if side == BASE else BASE].codebase.definitions
    # The grants of a script are compared by themselves, but not those that a procedure makes.
    compared = {piece for piece in statements.without_bodies.schemaless.skipped if piece.is_access}
    for piece in statements.schemaless.skipped:
        if piece in compared:
            continue
        if is_one_sided and piece.what == USE_ROLE:
            # The role of a new or a deleted script matters only if the script may just have moved.
            if not sides[HEAD].codebase.definitions.keys() <= sides[BASE].codebase.definitions.keys():
                yield replace(piece, only_if_lost=True)
        elif is_one_sided and side == HEAD and piece.what in _STARTS_AFRESH:
            is_new = not any(map(sides[BASE].members.known, statements.schemaless.containers))
            yield replace(piece, only_if_lost=is_new)
        else:
            yield piece


def replaced_pieces(propagation: Propagation, index: DependencyIndex) -> Iterator[Skipped]:
    """The pieces of each CREATE in an applied migration that a new migration takes the place of."""
    base = index.repository.sides[BASE]
    yield from _of_replaced_bodies(propagation)
    for pair in propagation.pairs.values():
        old, new = _migration_that_creates(pair.base), _migration_that_creates(pair.head)
        if not (old and new and new.unit.differs and isinstance(old.unit, DefinedUnit)) or old.unit.differs:
            continue
        definition = old.unit.definition
        for statements in base.scripts(definition) if definition.file else ():
            lines = {write.line for write in statements.schemaless.writes if write.kind in CREATING_KINDS}
            starts = sorted({write.line for write in statements.schemaless.writes})
            for piece in statements.schemaless.skipped:
                start = max((line for line in starts if line <= (piece.line or 0)), default=0)
                is_its = piece.table and index.names.written(piece.table, definition) == pair.table
                if is_its and start in lines and not piece.only_if_lost:
                    yield replace(piece, file=new.unit.file or "", table=pair.table)


def _of_replaced_bodies(propagation: Propagation) -> Iterator[Skipped]:
    """The pieces in the body of a procedure or a task that another file defines anew."""
    before, after = (
        {one.unit for pair in propagation.pairs.values() for one in (pair.base, pair.head)[side].outputs}
        for side in (BASE, HEAD)
    )
    for unit in sorted(before - after, key=lambda unit: unit.id):
        if isinstance(unit, BodyUnit) and unit.file and not unit.differs:
            yield from (replace(piece, file=unit.file) for piece in unit.pieces if not piece.table)


def _migration_that_creates(state: TableState) -> Output | None:
    created = [output for output in state.outputs if not output.kinds.isdisjoint(CREATING_KINDS)]
    return created[-1] if created and created[-1].unit.sequence is not None else None
