"""GRANT and REVOKE, as one record for each privilege, object and grantee."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.objects import OBJECT_KINDS, object_name
from callisto_dagster.sql.objects.header import end_of_name, name_in, position_of
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.skipping import skipped_statement
from callisto_dagster.sql.parser.tokens import Tokens, word
from callisto_dagster.sql.queries.scope import BindContext
from callisto_dagster.sql.queries.table_names import name_parts
from callisto_dagster.sql.records import Grant
from callisto_dagster.sql.session import BindSession

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_READ_AS_TABLES = ("", "table", "view", "stream")
_OUTSIDE_SCHEMAS = ("database", "role", "warehouse", "integration", "account")
_KIND_WORDS = frozenset({
    "TABLE", "VIEW", "MATERIALIZED", "DYNAMIC", "EXTERNAL", "ICEBERG", "EVENT", "HYBRID", "SEMANTIC VIEW",
    "STREAM", "TASK", "PIPE", "ALERT", "STAGE", "FILE FORMAT", "SEQUENCE", "FUNCTION", "PROCEDURE", "CORTEX",
    "SEARCH", "SERVICE", "MASKING", "ROW", "ACCESS", "POLICY", "TAG", "SCHEMA", "DATABASE", "WAREHOUSE",
    "INTEGRATION", "ROLE", "APPLICATION", "USER", "SHARE",
})  # fmt: skip
_ENDINGS = ("", "WITH GRANT OPTION", "CASCADE", "RESTRICT", "COPY CURRENT GRANTS", "REVOKE CURRENT GRANTS")


class Named(Struct):
    """The words for a kind of object, and its name."""

    kind: str
    name: exp.Expr


def _words(tokens: Tokens) -> str:
    return " ".join(token.text.lower() for token in tokens)


def _named(tokens: Tokens, parser: "ScriptParser") -> tuple[Named | None, Tokens]:
    """Reads such as `DATABASE ROLE db.reader`, and gives the tokens after it."""
    at = 0
    while (
        at < len(tokens) - 1
        and word(tokens, at) in _KIND_WORDS
        and word(tokens, at + 1) not in (".", "(", "WITH")
    ):
        at += 1
    end = end_of_name(tokens, at)
    name = name_in(tokens[at:end], parser)
    return Named(_words(tokens[:at]), name) if name else None, tokens[end:]


def read_grant(tokens: Tokens, parser: "ScriptParser") -> bool:
    revokes = word(tokens, 0) == "REVOKE"
    to, on = position_of(tokens, "FROM" if revokes else "TO"), position_of(tokens, "ON")
    if to is None or position_of(tokens, "OPTION", "FOR") or position_of(tokens, "CALLER"):
        return False
    grantee, ending = _named(tokens[to + 1 :], parser)
    what = tokens[(on or 0) + 1 : to]
    privileges = (
        [_words(item).removesuffix(" privileges") for item in cut.items(tokens[1:on])] if on else ["usage"]
    )
    if word(what, 0) in ("ALL", "FUTURE") and (within := position_of(what, "IN")):
        privileges = [f"{privilege} on {_words(what[:within])}" for privilege in privileges]
        what = what[within + 1 :]
    subject, rest = _named(what, parser)
    if _words(what) == "account":
        subject = Named("account", exp.Literal.string("account"))
    elif rest and word(rest, 0) == "(":  # the types that tell a routine's overloads apart
        privileges = [
            f"{privilege} of ({', '.join(map(_words, cut.items(rest[1:-1])))})" for privilege in privileges
        ]
    elif rest:
        return False
    if not (grantee and subject) or _words(ending).upper() not in _ENDINGS:
        return False
    pieces = parser.placed(skipped_statement(tokens) or [])
    parser.add(ChangeGrants(privileges, subject, grantee, revokes, _words(ending), pieces), tokens)
    return True


def read_dropped_role(tokens: Tokens, parser: "ScriptParser") -> bool:
    """Dropping a role takes it from all who have it."""
    start = 2 + (word(tokens, 1) == "DATABASE")
    name = name_in(tokens[start + 2 * (word(tokens, start) == "IF") :], parser)
    if name is None or word(tokens, start - 1) != "ROLE":
        return False
    pieces = parser.placed(skipped_statement(tokens) or [])
    parser.add(ChangeGrants(["usage"], Named("role", name), None, True, "", pieces), tokens)
    return True


class ChangeGrants(ObjectStatement):
    def __init__(
        self,
        privileges: list[str],
        subject: Named,
        grantee: Named | None,
        revokes: bool,
        ending: str,
        pieces: list[Skipped],
    ) -> None:
        self._privileges, self._subject, self._grantee = privileges, subject, grantee
        self._revokes, self._ending, self._pieces = revokes, ending, pieces

    def bind(self, frame: BindContext) -> None:
        session = frame.session
        name, grantee = _full_name(self._subject, session), _grantee(self._grantee, session)
        session.bound.skipped += [replace(one, is_access=bool(name and grantee)) for one in self._pieces]
        if name is None or grantee is None:
            return
        place = (session.line, len(session.bound.writes))
        if self._ending == "revoke current grants":
            for privilege in self._privileges:
                every = privilege.replace("ownership", "all", 1)
                session.bound.grants.append(Grant(every, name, Grant.EVERYONE, True, *place))
        session.bound.grants += [Grant(one, name, grantee, self._revokes, *place) for one in self._privileges]


def _grantee(named: Named | None, session: BindSession) -> str | None:
    if named is None:
        return Grant.EVERYONE
    parts = name_parts(named.name, session)
    return f"{named.kind or 'role'} {parts[-1]}" if parts else None


def _full_name(subject: Named, session: BindSession) -> str | None:
    parts = name_parts(subject.name, session)
    if parts is None:
        return None
    last = subject.kind.rpartition(" ")[2]
    kind = next((one for one in OBJECT_KINDS if subject.kind.endswith(one)), last)
    if kind in _OUTSIDE_SCHEMAS:
        return object_name(kind, parts[-1])
    if kind == "schema":
        return object_name(
            kind, ".".join([session.database, *parts] if session.database and not parts[1:] else parts)
        )
    if kind in _READ_AS_TABLES:
        return session.qualified(parts)
    return object_name(kind, session.qualified(parts)) if kind in OBJECT_KINDS else None
