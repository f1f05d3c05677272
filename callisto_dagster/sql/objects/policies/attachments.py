"""Sets policies and tags on a table, and takes them off. The table's fingerprints are what its readers see.

A policy's fingerprint is added to a column's, or to that of the rows, and subtracted when it is taken off. So
to unset a policy and set an equal one changes nothing, and neither does setting one twice.
"""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest, narrowed, widened
from callisto_dagster.model.objects import plain_name
from callisto_dagster.sql.expressions.tracing import export
from callisto_dagster.sql.objects.policies.definitions import (
    marked_name,
    mask_of,
    masks_of_tag,
    parameters_of,
)
from callisto_dagster.sql.objects.statement import ObjectStatement, current_object, use_object
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.records import Attachment, Column, Mask, Relation
from callisto_dagster.sql.session import BindSession, WrittenTable
from callisto_dagster.sql.statements.alter import target_of
from callisto_dagster.sql.statements.writing import contents, is_temporary, write_of

_OF_ROWS = ("row access", "aggregation", "join")


class PolicyChange(Struct):
    kind: str
    """`tag`, or the kind of policy, such as `masking` or `row access`."""
    column: exp.Expr | None
    name: exp.Expr | None
    """None where it takes off whichever policy of this kind is there."""
    unsets: bool = False
    arguments: list[exp.Expr] = []
    """The columns after USING, ON or ENTITY KEY."""
    value: str = ""
    """A tag's value."""


def mask_on(column: Column, attachments: Sequence[Attachment]) -> Mask | None:
    """A column's own masking policy comes first, then that of its tags, then that of the table's."""
    for kind, place in (("masking", column.name), ("tag", column.name), ("tag", "")):
        masks = [mask for one in attachments if (one.kind, one.column) == (kind, place) for mask in one.masks]
        fitting = [
            mask
            for mask in masks
            if kind == "masking" or {mask.type, column.type} & {"unknown"} or mask.type == column.type
        ]
        if fitting:
            return replace(fitting[0], fp=narrowed(*[mask.fp for mask in fitting]))
    return None


def policies_on(relation: Relation, name: str) -> dict[str, str]:
    """The fingerprint of each policy on a column; with no name, of each on the rows."""
    attachments = relation.constraints.policies
    if not name:
        return {mask.policy: mask.fp for mask in _on_rows(attachments)}
    column = relation.column(name) if attachments else None
    return {mask.policy: mask.fp for mask in _on_column(column, attachments)} if column else {}


def _on_column(column: Column, attachments: Sequence[Attachment]) -> list[Mask]:
    others = (one for one in attachments if (one.kind, one.column) == ("projection", column.name))
    masks = [mask_on(column, attachments), *(mask for one in others for mask in one.masks)]
    return [mask for mask in masks if mask]


def _on_rows(attachments: Sequence[Attachment]) -> list[Mask]:
    return [mask for one in attachments if one.kind in _OF_ROWS for mask in one.masks]


def _exchanged(fp: str, old: Sequence[Mask], new: Sequence[Mask]) -> str:
    if not (old or new):
        return fp
    return narrowed(widened(fp, *[mask.fp for mask in old]), *[mask.fp for mask in new])


class ChangePolicies(ObjectStatement):
    """In an applied migration it is bound again, with the policies as they are in the end."""

    lasts = True

    def __init__(self, table: exp.Expr, changes: list[PolicyChange]) -> None:
        self._table, self._changes = table, changes

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        name = target_of(self._table, session)
        if name is None or is_temporary(name, session):
            return
        stored = session.stored.get(name)
        relation = stored.relation if stored else None
        if relation is None or relation.gone:
            held = contents(name, session, self._table, missing_ok=session.is_replay)
            known = session.known_as.get(name)
            relation = export(name, held, session)
            if known and known.gone and session.is_replay:
                return
            if known and not known.gone:
                relation = replace(
                    known, columns=relation.columns, row_sources=(), unlisted=relation.unlisted
                )
        table = _Table(relation, session)
        for change in self._changes:
            table.apply(change)
        _record(table.result(), session)


def _record(relation: Relation, session: BindSession) -> None:
    """The policies in a CREATE are part of its write."""
    writes = session.bound.writes
    write = write_of("alter", relation, session.line, session.found, {})
    if writes and (writes[-1].name, writes[-1].line) == (relation.name, session.line):
        created = writes.pop()
        reads, errors = dict.fromkeys(created.reads + write.reads), created.errors + write.errors
        write = replace(created, relation=relation, reads=tuple(reads), errors=errors)
    writes.append(write)
    session.written.append(relation.name)
    session.stored[relation.name] = WrittenTable(None, relation)


class _Table:
    def __init__(self, relation: Relation, session: BindSession) -> None:
        self._relation, self._session = relation, session
        self._attachments = list(relation.constraints.policies)

    def apply(self, change: PolicyChange) -> None:
        session = self._session
        column = self._column(change.column) if change.column else None
        kind = "tag" if change.kind == "tag" else "policy"
        name = marked_name(kind, change.name, session) if change.name else None
        if change.column and column is None:
            return
        place, canonical = column.name if column else "", session.canonical(name) if name else None
        others = [
            one
            for one in self._attachments
            if (one.kind, one.column) != (change.kind, place) or (kind == "tag" and one.name != canonical)
        ]
        was_set = any(one.name and one not in others for one in self._attachments)
        if change.unsets and name:
            self._skip_unless_known(name, place, "unset")
        elif change.unsets and not was_set:
            if session.is_replay:
                return
            # The account may have a policy here of which we know nothing.
            others.append(Attachment(change.kind, place, "", (Mask("", digest("unset")),)))
        self._attachments = others
        if name and canonical and not change.unsets:
            arguments = [found for one in change.arguments if (found := self._column(one))]
            masks = (
                self._of_tag(name, change, place)
                if kind == "tag"
                else [self._of_policy(name, change, column, arguments)]
            )
            uses = tuple(one.name for one in arguments if one.name != place)
            self._attachments.append(
                Attachment(change.kind, place, canonical, tuple(masks), uses, change.value)
            )

    def _column(self, node: exp.Expr) -> Column | None:
        """The column, which from here on is listed even if the table is open."""
        session, relation = self._session, self._relation
        name = session.name(node)
        column = relation.column(name)
        if column is None and not session.is_replay:
            message = f"column {name} does not exist in {relation.name}"
            session.error("unknown_column", name, message, node, (relation.name,))
        elif column and column not in relation.columns:
            relation = relation.lacking([name])
            self._relation = replace(relation, columns=(*relation.columns, column))
        return column

    def _of_policy(
        self, name: str, change: PolicyChange, column: Column | None, arguments: list[Column]
    ) -> Mask:
        session = self._session
        mask = mask_of(name, session, change.name)
        given = arguments or ([column] if column else [])
        parameters = parameters_of(current_object(name, session), session)
        if parameters is not None and change.kind in ("masking", "row access") and not session.is_replay:
            policy, tables = plain_name(mask.policy), (mask.policy, self._relation.name)
            if len(parameters) != (count := len(change.arguments) or len(given)):
                message = f"policy {policy} takes {len(parameters)} columns, not {count}"
                session.error("arity", mask.policy, message, change.name, tables)
            for one, parameter in zip(given, parameters, strict=False):
                if one.type != parameter.type and "unknown" not in (one.type, parameter.type):
                    message = f"policy {policy} takes {parameter.type}, and column {one.name} is {one.type}"
                    session.error("type", one.name, message, change.name, tables)
        others = [self._unmasked(one) for one in arguments if one != column]
        return replace(mask, fp=digest(mask.fp, *others) if others else mask.fp)

    def _unmasked(self, column: Column) -> str:
        return _exchanged(column.value, _on_column(column, self._relation.constraints.policies), ())

    def _of_tag(self, name: str, change: PolicyChange, place: str) -> list[Mask]:
        session = self._session
        known = current_object(name, session)
        if known and known.gone and session.is_replay:  # Dropping a tag takes it off everything.
            session.found.reads.append(known.name)
            return []
        tag = use_object(name, session, change.name)
        self._skip_unless_known(name, place, change.value)
        return [
            replace(one, fp=digest(one.fp, change.value)) if one.reads_tags else one
            for one in masks_of_tag(tag)
        ]

    def _skip_unless_known(self, tag: str, column: str, value: str) -> None:
        session, table = self._session, self._relation.name
        if current_object(tag, session) is None:
            what, content = "a tag that may carry a masking policy", digest(table, column, tag, value)
            piece = Skipped(what=what, digest=content, line=session.line, table=table, unless_defined=tag)
            session.bound.skipped.append(piece)

    def result(self) -> Relation:
        relation, now = (
            self._relation,
            sorted(self._attachments, key=lambda one: (one.kind, one.column, one.name)),
        )
        before = relation.constraints.policies
        columns = tuple(
            replace(one, value=_exchanged(one.value, _on_column(one, before), _on_column(one, now)))
            for one in relation.columns
        )
        rows = _exchanged(relation.rows, _on_rows(before), _on_rows(now))
        return replace(
            relation,
            columns=columns,
            rows=rows,
            constraints=replace(relation.constraints, policies=tuple(now)),
        )
