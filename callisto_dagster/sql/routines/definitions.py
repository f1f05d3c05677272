"""Binds CREATE, DROP and RENAME of functions and procedures."""

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_name, plain_name
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.tracing import export
from callisto_dagster.sql.expressions.values import Rel, Value
from callisto_dagster.sql.objects.statement import ObjectStatement, current_object, define_object, use_object
from callisto_dagster.sql.queries.scope import BindContext, Scope
from callisto_dagster.sql.queries.table_names import name_parts, table_named
from callisto_dagster.sql.records import Column, ObjectDefinition, Relation
from callisto_dagster.sql.routines.arguments import Arguments
from callisto_dagster.sql.routines.calls import scalar_result, table_result
from callisto_dagster.sql.routines.header import Parameter, signature_of
from callisto_dagster.sql.routines.routine import Overload, Routine, RoutineStatement, overloads_of
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.writing import remove


class CreateRoutine(RoutineStatement):
    """A routine's relation has a column for each way to call it, named by the arguments' types.

    So an overload or an optional parameter is an addition, and another result for the same call is a change.
    """

    @property
    def lasts(self) -> bool:  # type: ignore[override]
        return not self.routine.header.is_temporary

    def bind(self, frame: BindContext) -> None:
        session, header = frame.session, self.routine.header
        plain = table_named(header.name, session)
        if plain is None:
            return
        definition = self.routine.definition(plain, session)
        if header.is_temporary and len(parts := name_parts(header.name, session) or []) == 1:
            plain = parts[0].lower() if session.dialect == "bigquery" else parts[0]
        name = object_name(header.kind, plain)
        earlier = current_object(name, session)
        others = _without(earlier, definition.signature, session) if earlier else Relation(name)
        replaced = [one for one in earlier.definitions if one not in others.definitions] if earlier else []
        if earlier and "EXISTS" in header.flags and any(one.text != definition.text for one in replaced):
            session.written.append(earlier.name)
            return
        self._check_overloads(others, session)
        columns = (*others.columns, *self._results((definition, self.routine), frame))
        relation = Relation(name, columns, digest("routine"), definitions=(*others.definitions, definition))
        define_object(name, session, _in_order(relation), temporary=header.is_temporary)

    def _check_overloads(self, others: Relation, session: BindSession) -> None:
        """Snowflake refuses an overload that differs from another only in optional parameters."""
        own = _call_signatures(self.routine, session.dialect)
        for definition, other in overloads_of(others, session) if session.dialect == "snowflake" else ():
            # The account does not say which parameters are optional.
            is_written_out = definition.origin or others.name in session.stored
            if is_written_out and not own.isdisjoint(_call_signatures(other, session.dialect)):
                message = "an overload that differs only in optional parameters must be dropped first"
                session.error("constraint", others.name, message, self.routine.header.name, (), "dialect")

    def _results(self, overload: Overload, frame: BindContext) -> tuple[Column, ...]:
        session, header = frame.session, self.routine.header
        names: list[str] = []
        values: list[Value] = []
        for count in range(header.required, len(header.inputs) + 1):
            given = Arguments([_any_value(at, one) for at, one in enumerate(header.inputs[:count])], {})
            way = _way_to_call(header.inputs[:count], session.dialect)
            if given.for_parameters(header) is None:
                continue
            if header.kind == "procedure":
                found = {way: Value(digest("procedure", header.options))}
                found |= {
                    f"{way} {one.name}": Value(digest(one.declared or "")) for one in header.columns or ()
                }
            elif header.columns is None:
                found = {way: scalar_result(overload, given, Scope(frame), bind_expression, None)}
            else:
                rel = table_result(overload, given, Scope(frame), bind_expression, None)
                found = {f"{way} {name}": value for name, value in zip(rel.names, rel.values, strict=True)}
                rest = [part.all() for part in rel.unlisted]
                found[way] = Value(digest(rel.rows, *[value.fp for value in rest]), (rel.control, *rest))
            names += found
            values += found.values()
        return export("", Rel(names, values, "", Value("")), session).columns


def _any_value(place: int, parameter: Parameter) -> Value:
    return Value(digest("argument", str(place)), type=parameter.type, declared=parameter.declared)


def _way_to_call(parameters: list[Parameter], dialect: str) -> str:
    return f"({signature_of(parameters, dialect) or ', '.join('any' for _ in parameters)})"


def _call_signatures(routine: Routine, dialect: str) -> set[str]:
    inputs = routine.header.inputs
    return {
        _way_to_call(inputs[:count], dialect) for count in range(routine.header.required, len(inputs) + 1)
    }


def _in_order(relation: Relation) -> Relation:
    """The order in which overloads were created does not matter."""
    columns = sorted(relation.columns, key=lambda column: column.name.partition(")")[0])
    definitions = sorted(relation.definitions, key=lambda one: one.signature)
    return replace(relation, columns=tuple(columns), definitions=tuple(definitions))


def _without(relation: Relation, signature: str | None, session: BindSession) -> Relation:
    """The routine less one overload, or less all of them."""
    kept = [one for one in overloads_of(relation, session) if signature not in (None, one[0].signature)]
    ways = tuple(way for _, routine in kept for way in _call_signatures(routine, session.dialect))
    columns = tuple(column for column in relation.columns if column.name.startswith(ways))
    return replace(relation, columns=columns, definitions=tuple(one for one, _ in kept), gone=False)


class RemoveRoutine(ObjectStatement):
    """DROP, or ALTER ... RENAME TO. `signature` is None where the statement gives no types."""

    def __init__(
        self, kind: str, name: exp.Expr, signature: str | None, if_exists: bool, new_name: exp.Expr | None
    ) -> None:
        self._kind, self._name, self._signature = kind, name, signature
        self._if_exists, self._new_name = if_exists, new_name

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        plain = table_named(self._name, session)
        if plain is None:
            return
        name = object_name(self._kind, plain)
        earlier = current_object(name, session)
        if self._new_name and not self._if_exists:
            use_object(name, session, self._name)
        if earlier and earlier.gone:
            return
        others = _without(earlier, self._signature, session) if earlier else Relation(name)
        if earlier and earlier.definitions and others.definitions == earlier.definitions:
            if not self._if_exists:
                message = f"{self._kind} {plain_name(earlier.name)} has no overload with these types"
                session.error("missing_table", earlier.name, message, self._name, (earlier.name,))
            return
        new = table_named(self._new_name, session) if self._new_name else None
        new = session.canonical(object_name(self._kind, new)) if new else ""
        if others.definitions:
            define_object(name, session, others, "alter")
        else:
            remove(session.canonical(name), session, new)
        if new:
            self._move(earlier, others, new, session)

    def _move(self, earlier: Relation | None, left: Relation, name: str, session: BindSession) -> None:
        there = current_object(name, session)
        columns: list[Column] = list(there.columns) if there else []
        definitions: list[ObjectDefinition] = list(there.definitions) if there else []
        if earlier:
            columns += [column for column in earlier.columns if column not in left.columns]
            definitions += [one for one in earlier.definitions if one not in left.definitions]
        moved = Relation(name, tuple(columns), digest("routine"), definitions=tuple(definitions))
        define_object(name, session, _in_order(moved))
