"""Binds the statements that define policies and tags.

A policy's relation has no columns. Its row fingerprint is that of its body over any arguments.
"""

from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_name
from callisto_dagster.sql.expressions.binding import bind_expression
from callisto_dagster.sql.expressions.tracing import export
from callisto_dagster.sql.expressions.values import Rel, Value
from callisto_dagster.sql.objects.statement import ObjectStatement, current_object, define_object, use_object
from callisto_dagster.sql.queries.scope import BindContext, Scope
from callisto_dagster.sql.queries.table_names import table_named
from callisto_dagster.sql.records import Attachment, Constraints, Mask, ObjectDefinition, Relation
from callisto_dagster.sql.routines.arguments import Arguments
from callisto_dagster.sql.routines.calls import scalar_result
from callisto_dagster.sql.routines.header import Parameter
from callisto_dagster.sql.routines.routine import Routine, RoutineStatement, overloads_of
from callisto_dagster.sql.session import BindSession
from callisto_dagster.sql.statements.writing import remove, revise_write

# An option of a policy whose body reads the value of a tag.
_READS_TAGS = "reads tags"


def marked_name(kind: str, name: exp.Expr, session: BindSession) -> str | None:
    plain = table_named(name, session)
    return object_name(kind, plain) if plain else None


def parameters_of(policy: Relation | None, session: BindSession) -> list[Parameter] | None:
    found = overloads_of(policy, session) if policy else []
    return found[0][1].header.inputs if found else None


def mask_of(name: str, session: BindSession, node: exp.Expr | None) -> Mask:
    """What a policy does, as far as is known. One that is not known is told from others by its name."""
    known = current_object(name, session)
    policy = use_object(name, session, node)
    parameters = parameters_of(policy, session)
    reads_tags = policy is None or bool(policy.definitions and policy.definitions[0].signature == _READS_TAGS)
    name = known.name if known else name
    return Mask(
        name,
        policy.rows if policy else digest(name),
        parameters[0].type if parameters else "unknown",
        reads_tags,
    )


def _define(name: str, definition: ObjectDefinition, routine: Routine, frame: BindContext) -> None:
    session = frame.session
    given = [
        Value(digest("argument", str(at)), type=one.type) for at, one in enumerate(routine.header.inputs)
    ]
    value = scalar_result((definition, routine), Arguments(given, {}), Scope(frame), bind_expression, None)
    relation = export(name, Rel([], [], digest(value.fp, routine.header.options), value), session)
    calls = routine.result.find_all(exp.Anonymous) if routine.result else ()
    reads_tags = any("GET_TAG" in call.name.upper() for call in calls)
    definition = replace(definition, signature=_READS_TAGS * reads_tags, digest=routine.digest)
    define_object(name, session, replace(relation, definitions=(definition,)))


class CreatePolicy(RoutineStatement):
    lasts = True

    def bind(self, frame: BindContext) -> None:
        session, header = frame.session, self.routine.header
        if plain := table_named(header.name, session):
            name = object_name("policy", plain)
            earlier = current_object(name, session)
            is_other = earlier and any(one.text != self.routine.text for one in earlier.definitions)
            if earlier and is_other and "EXISTS" in header.flags:
                session.written.append(earlier.name)
            else:
                _define(name, self.routine.definition(plain, session), self.routine, frame)
                revise_write(session, -1, replaces="REPLACE" in header.flags)


class SetPolicyBody(ObjectStatement):
    """`routine` has the new body. The parameters stay those of the policy's CREATE."""

    lasts = True

    def __init__(self, routine: Routine, if_exists: bool) -> None:
        self._routine, self._if_exists = routine, if_exists

    def bind(self, frame: BindContext) -> None:
        session, routine = frame.session, self._routine
        name = marked_name("policy", routine.header.name, session)
        earlier = current_object(name, session) if name else None
        if name is None or (earlier and earlier.gone and self._if_exists):
            return
        if earlier and earlier.gone:
            use_object(name, session, routine.header.name)
        if found := overloads_of(earlier, session) if earlier else []:
            definition, created = found[0]
            _define(name, definition, replace(routine, header=created.header), frame)
        else:
            define_object(name, session, Relation(name, rows=routine.body_digest), "alter")


class CreateTag(ObjectStatement):
    def __init__(self, name: exp.Expr, replaces: bool) -> None:
        self._name, self._replaces = name, replaces

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        if name := marked_name("tag", self._name, session):
            earlier = current_object(name, session)
            is_kept = earlier and not earlier.gone and not self._replaces
            define_object(
                name, session, earlier if earlier and is_kept else Relation(name, rows=digest("tag"))
            )


class SetTagPolicies(ObjectStatement):
    """A tag has at most one masking policy for each type."""

    lasts = True

    def __init__(self, name: exp.Expr, policies: list[exp.Expr], unsets: bool) -> None:
        self._name, self._policies, self._unsets = name, policies, unsets

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        name = marked_name("tag", self._name, session)
        if name is None:
            return
        earlier = current_object(name, session)
        if earlier and earlier.gone:
            use_object(name, session, self._name)
        masks = masks_of_tag(earlier)
        for node in self._policies:
            if policy := marked_name("policy", node, session):
                masks = [one for one in masks if one.policy != session.canonical(policy)]
                if not self._unsets:
                    mask = mask_of(policy, session, node)
                    masks = [*(one for one in masks if one.type != mask.type or one.type == "unknown"), mask]
        masks.sort(key=lambda one: (one.type, one.fp))
        carried = Constraints(policies=tuple(Attachment("masking", "", one.policy, (one,)) for one in masks))
        rows = digest("tag", *[one.fp for one in masks]) if masks else digest("tag")
        define_object(name, session, Relation(name, rows=rows, constraints=carried), "alter")


def masks_of_tag(tag: Relation | None) -> list[Mask]:
    return [mask for one in tag.constraints.policies for mask in one.masks] if tag else []


class RemovePolicy(ObjectStatement):
    """DROP or RENAME, of a policy or a tag. What has it under its old name keeps it, so that name stays."""

    def __init__(self, kind: str, name: exp.Expr, new_name: exp.Expr | None) -> None:
        self._kind, self._name, self._new_name = kind, name, new_name

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        name = marked_name(self._kind, self._name, session)
        new = marked_name(self._kind, self._new_name, session) if self._new_name else None
        if name and new:
            define_object(
                new, session, use_object(name, session, self._name) or Relation(new, rows=digest(name))
            )
        elif name:
            remove(session.canonical(name), session)
