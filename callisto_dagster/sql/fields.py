"""Binds the fields of a consumer, such as a LookML view or a dashboard, so that each fails by itself."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from callisto_dagster.model.code import SHARED_SUFFIX, ConsumerField, ConsumerSql, Unreadable
from callisto_dagster.model.spelling import last_part, respell
from callisto_dagster.sql.expressions.excerpts import Excerpts
from callisto_dagster.sql.records import Bound, Lookup, Relation, Source, SqlProblem
from callisto_dagster.sql.script import Script, bind, parse

_FIELD = "callisto_field_"
_SHARED = re.compile(rf"\w+{SHARED_SUFFIX}\b")
_OUR_SUFFIX = re.compile(rf"(?:__\d+)?{SHARED_SUFFIX}")
_NAME_PART = r'(?:"[^"\n]++"|`[^`\n]++`|[\w$-]++)'
_TABLE = re.compile(
    rf"(?i)\b(?:from|join)\s++({_NAME_PART}(?:\.{_NAME_PART})*+)|(?<![\w.$-])(\w++\.\w++\.\w++)"
)


@dataclass(frozen=True)
class BoundField:
    """One field's result. Its problems include those of the shared queries behind it, at the file's lines."""

    field: ConsumerField
    # None if the field has no SQL that could be bound.
    relation: Relation | None = None
    reads: tuple[str, ...] = ()
    errors: tuple[SqlProblem, ...] = ()
    blind_spots: tuple[SqlProblem, ...] = ()
    # Its SQL and that of the shared queries behind it.
    text: str = ""

    @property
    def is_bound(self) -> bool:
        return not (self.field.unreadable or self.blind_spots or self.relation is None)

    @property
    def sources(self) -> tuple[Source, ...]:
        """The warehouse's columns behind its values and its rows."""
        if self.relation is None:
            return ()
        found = {source for column in self.relation.columns for source in column.sources}
        return tuple(sorted(one for one in found.union(self.relation.row_sources) if not _is_ours(one.table)))

    @property
    def why_unbound(self) -> Unreadable | None:
        """None if it is bound, or if its own tool refuses it."""
        field = self.field
        if field.broken or self.is_bound:
            return None
        if field.unreadable:
            return field.unreadable
        remedy = "Check its dialect; if that is right, review it yourself."
        if problem := next(iter((*self.blind_spots, *self.errors)), None):
            return Unreadable(field.file, problem.message, remedy, problem.line)
        return Unreadable(field.file, "it gives no SELECT", remedy, field.line)


class FieldScript:
    """All of a consumer's SQL as one script, in which a shared query is bound once, as a temporary table.

    Each query is parsed by itself, so that a stray quote in one does not swallow the next.
    """

    def __init__(self, consumer: ConsumerSql, dialect: str, database: str | None, schema: str | None) -> None:
        self._queries = (*consumer.shared, *consumer.fields)
        self._first_field = len(consumer.shared)
        self._database, self._schema = database, schema
        self._starts: list[int] = []
        self._behind = self._shared_behind()
        # The SQL that gave no statement, in which tables can only be searched for.
        self._unparsed: list[str] = []
        parts, line = [], 1
        for place, query in enumerate(self._queries):
            self._starts.append(line)
            is_parsed = bool(query.sql) and not (query.unreadable or query.broken)
            if is_parsed:
                parts.append(parse(f"create {self._table(place)} as {query.sql}", dialect, first_line=line))
            if not is_parsed or parts[-1].notes or not parts[-1].statements:
                self._unparsed.append(query.sql)
            line += query.sql.count("\n") + 1
        self._script = Script(
            parts[0].dialect if parts else dialect,
            [statement for part in parts for statement in part.statements],
            [note for part in parts for note in (*part.notes, *_further_statements(part))],
            [error for part in parts for error in part.errors],
        )

    def _table(self, place: int) -> str:
        is_shared = place < self._first_field
        return f"temporary table {self._queries[place].name}" if is_shared else f"table {_FIELD}{place}"

    def _shared_behind(self) -> list[set[int]]:
        """For each query, its own place and those of the shared queries that it reads."""
        places = {query.name: place for place, query in enumerate(self._queries[: self._first_field])}
        behind: list[set[int]] = []
        for place, query in enumerate(self._queries):
            named = (places.get(name, place) for name in _SHARED.findall(query.sql))
            behind.append({place}.union(*(behind[other] for other in named if other < place)))
        return behind

    @property
    def reads(self) -> list[str]:
        """The warehouse's tables that any field reads."""
        found = self._script.tables(database=self._database, schema=self._schema).reads
        written = (one or other for sql in self._unparsed for one, other in _TABLE.findall(sql))
        guessed = (respell(name.replace("`", ""), self._script.dialect) for name in written)
        return [name for name in dict.fromkeys((*found, *guessed)) if not _is_ours(name)]

    def bind(self, lookup: Lookup, *, explain: bool = False, excerpts: Excerpts | None = None) -> Bound:
        def outside(name: str) -> Relation | None:
            return None if _is_ours(name) else lookup(name)

        return bind(
            self._script,
            outside,
            database=self._database,
            schema=self._schema,
            explain=explain,
            excerpts=excerpts,
        )

    def by_field(self, bound: Bound) -> list[BoundField]:
        writes = {last_part(write.name): write for write in bound.writes}
        # A consumer's query may give two columns the same name, though the table that stands for it may not.
        errors = self._by_query(
            one for one in bound.errors if one.kind != "duplicate_column" and not _is_parameter(one)
        )
        # Its tool writes a field's GROUP BY, and knows aggregate functions that we may not.
        for place in [place for place in errors if place >= self._first_field]:
            errors[place] = [error for error in errors[place] if error.kind != "ungrouped_column"]
        blind_spots = self._by_query(
            (*bound.blind_spots, *map(_as_blind_spot, filter(_is_parameter, bound.errors)))
        )
        found = []
        for place in range(self._first_field, len(self._queries)):
            behind, write = sorted(self._behind[place]), writes.get(f"{_FIELD}{place}")
            found.append(
                BoundField(
                    self._with_shared_problems(place),
                    write.relation if write else None,
                    tuple(name for name in write.reads if not _is_ours(name)) if write else (),
                    tuple(self._placed(one, at, place) for at in behind for one in errors[at]),
                    tuple(self._placed(one, at, place) for at in behind for one in blind_spots[at]),
                    "\n".join(self._queries[at].sql for at in behind),
                )
            )
        return found

    def _with_shared_problems(self, place: int) -> ConsumerField:
        """The field, made broken, unreadable or a guess by any shared query behind it that is."""
        behind = [self._queries[at] for at in sorted(self._behind[place], reverse=True)]
        return replace(
            behind[0],
            broken=next((one.broken for one in behind if one.broken), None),
            unreadable=next((one.unreadable for one in behind if one.unreadable), None),
            guess=next((one.guess for one in behind if one.guess), None),
            settings="".join(one.settings for one in behind),
        )

    def _by_query(self, problems: Iterable[SqlProblem]) -> dict[int, list[SqlProblem]]:
        found = defaultdict(list)
        for problem in problems:
            found[bisect_right(self._starts, problem.line) - 1].append(problem)
        return found

    def _placed(self, problem: SqlProblem, at: int, field_place: int) -> SqlProblem:
        """Moves a problem in query `at` to a line of the field's file, and hides the names that we made."""
        query, field = self._queries[at], self._queries[field_place]
        line = (
            query.file_line(problem.line - self._starts[at] + 1) if query.file == field.file else field.line
        )
        message = _OUR_SUFFIX.sub("", problem.message).replace("this CREATE TABLE statement", "its SQL")
        tables = tuple(name for name in problem.tables if not _is_ours(name))
        return replace(problem, line=line, message=message, tables=tables)


def _is_ours(name: str) -> bool:
    own = last_part(name)
    return own.startswith(_FIELD) or own.endswith(SHARED_SUFFIX)


def _is_parameter(error: SqlProblem) -> bool:
    """Whether a column is missing only because a template fills in a part of its name."""
    return error.kind == "unknown_column" and bool(
        re.search(r"(?<![a-z\d])__[a-z]\w*__(?![a-z\d])", error.name.lower())
    )


def _as_blind_spot(error: SqlProblem) -> SqlProblem:
    return replace(error, kind="unsupported", name="", message="a template fills in the name of a column")


def _further_statements(script: Script) -> list[SqlProblem]:
    message = "it holds more than one statement"
    return [SqlProblem(extra.line, 1, "unsupported", "", message) for extra in script.statements[1:2]]
