"""The tables that a script can see, and how their names are completed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.spelling import name_parts, split_name, table_part
from callisto_dagster.sql.dialects import Rules
from callisto_dagster.sql.expressions.values import Rel, shared_rel_of
from callisto_dagster.sql.records import (
    Constraints,
    Location,
    Lookup,
    Relation,
    Write,
)
from callisto_dagster.sql.records.declare import declare
from callisto_dagster.sql.session.findings import Findings, ProblemLog


class WrittenTable(Struct):
    """A table that the script has written."""

    contents: Rel | None
    """Set for a temporary table, so that lineage goes through it to the permanent tables behind."""
    relation: Relation | None = None
    findings: Findings | None = None
    unread: Callable[[], Write] | None = None
    is_temporary_object: bool = False


class KnownTables(ProblemLog):
    """What the script has written so far, and behind that what the caller's lookup knows."""

    def __init__(self, rules: Rules, lookup: Lookup, database: str | None, schema: str | None) -> None:
        super().__init__()
        self.rules = rules
        self.dialect = rules.name
        self.use(self._default(database), self._default(schema))
        self.stored: dict[str, WrittenTable] = {}
        self.files: set[str] = set()
        """The stages and URLs that the script has read."""
        self.created: set[str] = set()
        self.known_as: dict[str, Relation] = {}
        """What the lookup has given, by canonical name."""
        self.in_lookup = False
        self._outer_prefix = ""
        self._lookup = lookup
        self._known: dict[str, Relation | None] = {}

    def _default(self, name: str | None) -> str | None:
        return ".".join(table_part(*part, self.dialect) for part in split_name(name)) if name else None

    def use(self, database: str | None, schema: str | None) -> None:
        """Sets the defaults, and with them what goes before a name of one part and of two."""
        self.database, self.schema = database, schema
        both = "".join([f"{part}." for part in (database, schema) if part])
        has_catalog = database and (self.rules.name_parts == 3 or schema)
        self._prefixes = (both, f"{database}." if has_catalog else "")

    def qualified(self, parts: Sequence[str]) -> str:
        """A table's dotted name, completed from the defaults."""
        if len(parts) == 3 and not parts[1]:
            parts = [parts[0], self.schema or ("public" if self.dialect == "snowflake" else "dbo"), parts[2]]
        if len(parts) > 2 or parts[0].startswith("#"):
            return ".".join(parts)
        name = self._prefixes[len(parts) - 1] + ".".join(parts)
        if self._outer_prefix and not parts[1:] and name not in self.stored and self.find(name) is None:
            return self._outer_prefix + parts[0] if self.find(self._outer_prefix + parts[0]) else name
        return name

    @contextmanager
    def in_schema_of(self, name: str, unless_set: bool = False) -> Iterator[None]:
        """Completes names from an object's own database and schema, as far as its name gives them.

        A table that is known only in the session's schema is taken to be that one.
        """
        defaults, outer = (self.database, self.schema), self._outer_prefix
        self._outer_prefix = self._prefixes[0]
        *qualifiers, _ = name_parts(name)
        if qualifiers and not (unless_set and self.schema):
            self.use(qualifiers[-2] if qualifiers[1:] else self.database, qualifiers[-1])
        try:
            yield
        finally:
            self.use(*defaults)
            self._outer_prefix = outer

    def find(self, name: str) -> Relation | None:
        """The relation that the caller knows by this name."""
        if name not in self._known:
            self.in_lookup = True
            known = self._known[name] = self._lookup(name)
            self.in_lookup = False
            if known is not None:
                self.known_as.setdefault(known.name, known)
                self._known.setdefault(known.name, known)
        return self._known[name]

    def canonical(self, name: str) -> str:
        known = None if name in self.stored else self.find(name)
        return known.name if known else name

    def _current(self, name: str) -> Relation:
        relation = self.stored[name].relation if name in self.stored else self.known_as.get(name)
        return relation or Relation(name)

    def constraints(self, name: str) -> Constraints:
        """Those of a permanent table, by its canonical name."""
        return self._current(name).constraints

    def options(self, name: str) -> tuple[tuple[str, str], ...]:
        """Those of a permanent table, by its canonical name."""
        return self._current(name).options

    def is_temporary_object(self, name: str) -> bool:
        return name in self.stored and self.stored[name].is_temporary_object

    def read(self, name: str, node: exp.Expr | None) -> Rel:
        """A table as a query sees it. One that is unknown or gone is open, so that binding goes on."""
        known = None if name in self.stored else self.find(name)
        name_now = known.name if known else name
        stored = self.stored.get(name_now)
        if stored and stored.contents and stored.findings:
            stored.unread = None
            self.found.used.append(stored.findings)
            return stored.contents
        relation = stored.relation if stored else known
        self.found.reads.append(name_now)
        if name_now not in self.created:
            self.found.needs.append(name_now)
        if relation is None:
            self.note("unknown_table", name, f"the columns of {name} are not known", node)
            relation = declare(name)
        elif relation.gone:
            self.error("missing_table", name_now, f"table {name_now} does not exist", node, (name_now,))
            relation = declare(name_now, seed=f"gone {name_now}")
        return shared_rel_of(relation)

    def read_location(self, location: Location) -> Relation:
        """Files are an open relation, unless the caller knows their schema."""
        relation = self.find(location.name) or declare(location.name)
        self.found.reads.append(relation.name)
        self.files.add(relation.name)
        return relation
