"""Schemas and databases that are dropped, replaced, renamed, swapped or cloned, with all that is in them.

A lookup cannot list what a schema holds, so the caller of the binder does, in `Script.members`.
"""

from typing import TYPE_CHECKING, Literal

from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.objects import is_run, object_kind, place_in
from callisto_dagster.sql.objects.header import ObjectHeader, end_of_name, name_in, position_of
from callisto_dagster.sql.objects.statement import ObjectStatement, current_object, define_object
from callisto_dagster.sql.parser.skipping import skipped_part
from callisto_dagster.sql.parser.tokens import word
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.queries.table_names import name_parts
from callisto_dagster.sql.records import SchemaOrDatabase
from callisto_dagster.sql.session import BindSession, Findings
from callisto_dagster.sql.statements.writing import remove, store

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

Action = Literal["drop", "rename", "swap", "clone"]
_ACTIONS: dict[tuple[str, ...], Action] = {
    ("RENAME", "TO"): "rename",
    ("SWAP", "WITH"): "swap",
    ("CLONE",): "clone",
}


def read_schema_change(header: ObjectHeader, parser: "ScriptParser") -> bool:
    rest = header.rest
    action: Action | None = "drop" if header.verb == "DROP" or header.replaces else None
    other, is_plain = None, True
    for words, named in _ACTIONS.items():
        if (at := position_of(rest, *words)) is not None:
            start = at + len(words)
            end = end_of_name(rest, start)
            action, other = named, name_in(rest[start:end], parser)
            is_plain = word(rest, end) not in ("AT", "BEFORE")
    if action is None or (action != "drop" and other is None):
        return False
    verb = "CREATE OR REPLACE" if header.replaces else header.verb
    # A new clone takes nothing from anyone.
    only_adds = action == "clone" and not header.replaces
    (piece,) = parser.placed(
        [skipped_part(f"the {verb} {header.kind.upper()} statement", header.tokens, only_adds)]
    )
    parser.add(ChangeSchema(header, action, other, piece), header.tokens, [] if is_plain else [piece])
    return True


class ChangeSchema(ObjectStatement):
    """`piece` is reported as skipped if nothing is known to be in the schema."""

    def __init__(self, header: ObjectHeader, action: Action, other: exp.Expr | None, piece: Skipped) -> None:
        self._header, self._action, self._other, self._piece = header, action, other, piece

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        named = [self._container(node, session) for node in (self._header.name, self._other) if node]
        containers = [one for one in named if one]
        session.bound.containers += containers
        members = [_members(one, session) for one in containers]
        if len(containers) < len(named) or not any(members):
            session.bound.skipped.append(self._piece)
        elif self._action == "drop":
            _move({}, list(members[0].values()), "clone", session)
        elif self._action == "clone":
            replaced = list(members[0].values()) if self._header.replaces else []
            _move(_into(containers[0], members[1], members[0]), replaced, "clone", session)
        elif self._action == "rename":
            _move(_into(containers[1], members[0], members[1]), list(members[0].values()), "rename", session)
        else:
            # What a schema holds is not known if it is built elsewhere. It is taken to match the other.
            ours, theirs = (
                own or {key: f"{container.name}.{key}" for key in other}
                for container, own, other in zip(containers, members, members[::-1], strict=True)
            )
            moves = _into(containers[1], ours, theirs) | _into(containers[0], theirs, ours)
            _move(moves, [*ours.values(), *theirs.values()], "swap", session)

    def _container(self, node: exp.Expr, session: BindSession) -> SchemaOrDatabase | None:
        parts = name_parts(node, session)
        if parts and self._header.kind == "schema" and session.database and not parts[1:]:
            parts = [session.database, *parts]
        return SchemaOrDatabase(self._header.kind, ".".join(parts)) if parts else None


def _members(container: SchemaOrDatabase, session: BindSession) -> dict[str, str]:
    """What it holds now: each name inside the container, with the name to look up."""
    if session.members is None:
        return {}
    found = {}
    for name in (*session.members.get(container, ()), *session.stored):
        inside = place_in(name, container.kind, container.name)
        if inside and not (session.is_temporary_object(name) or is_run(name) or object_kind(name) == "call"):
            known = current_object(name, session)
            if not (known and known.gone):
                found[inside] = session.canonical(name)
    return found


def _into(target: SchemaOrDatabase, members: dict[str, str], there: dict[str, str]) -> dict[str, str]:
    """By its new name, the name of each member that goes into the target."""
    return {there.get(inside, f"{target.name}.{inside}"): name for inside, name in members.items()}


def _move(
    moves: dict[str, str], emptied: list[str], kind: Literal["clone", "rename", "swap"], session: BindSession
) -> None:
    """All members are read before any is written, since a swap writes what it reads."""
    objects = {new: current_object(old, session) for new, old in moves.items() if object_kind(old)}
    tables = {
        session.canonical(new): (session.read(old, None), session.constraints(old), session.options(old), old)
        for new, old in moves.items()
        if not object_kind(old)
    }
    for name in emptied:
        if name not in tables and name not in objects:
            remove(name, session)
    for new, relation in objects.items():
        session.found = Findings()
        if relation:
            define_object(new, session, relation)
    for new, (rel, constraints, options, old) in tables.items():
        session.found = Findings(reads=[old])
        store(new, kind, rel, session, False, constraints, options=options, other=old)
