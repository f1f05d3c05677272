"""Which tables one side's definitions read and write, by the names in their SQL. Parses only on demand."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from callisto_dagster.impact.units.named_by_calls import NamedByCalls
from callisto_dagster.impact.units.parsed_sql import ParsedSql
from callisto_dagster.impact.units.schema_members import SchemaMembers
from callisto_dagster.impact.units.spellings import fuller_spellings, unquoted, without_template
from callisto_dagster.model.cache import cache_key
from callisto_dagster.model.code import SCRIPT_KINDS, Definition, Rendering, Variant
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import object_kind, plain_name
from callisto_dagster.model.spelling import last_part, split_name
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.codebase import Codebase
from callisto_dagster.readers.part import WORD, grouped
from callisto_dagster.readers.scripts.holes import PARAMETER
from callisto_dagster.readers.sql_text import without_comments, written_names
from callisto_dagster.sql.fields import FieldScript
from callisto_dagster.sql.routines.header import shadowed_names

# Matched backwards from the start of a table's name: the schema before it, if any.
_BEFORE = re.compile(r"""(?!\w)(?:["`\[]?\s*\.\s*["`\]]?(?P<schema>\w+))?""")
# A name may have 255 characters.
_ROOM_FOR_SCHEMA = 300


def _schema_word(name: str) -> str:
    """
    >>> _schema_word('db."Raw Data".t'), _schema_word("t")
    ('data', '')
    """
    parts = split_name(name) if '"' in name else [(part, False) for part in name.split(".")]
    words = WORD.findall(parts[-2][0].lower()) if len(parts) > 1 else []
    return _literal(words[-1]) if words else ""


def _literal(schema: str) -> str:
    return "" if PARAMETER.search(schema) else schema


class CodeIndex:
    def __init__(
        self,
        codebase: Codebase,
        other_side: "CodeIndex | None" = None,
        in_catalog: Callable[[], Iterable[str]] = tuple,
        parsed: dict[tuple[object, ...], ParsedSql] | None = None,
    ) -> None:
        """Shares with `other_side` the caches that depend only on a file's content."""
        self.codebase, self.base = codebase, other_side
        self._codebases: list[Codebase] = other_side._codebases if other_side else []
        self._codebases.append(codebase)
        self.calls: NamedByCalls = other_side.calls if other_side else NamedByCalls()
        self.calls.sides.append(self)
        self.members = SchemaMembers(self, other_side, in_catalog)
        self._parsed: dict[tuple[object, ...], ParsedSql] = other_side._parsed if other_side else {}
        if parsed is not None:
            self._parsed = parsed
        self._renderings: dict[str, Rendering] = {}
        self._scripts: dict[str, list[ParsedSql]] = {}
        self._field_scripts: dict[str, FieldScript] = {}
        self._writers: dict[tuple[str, str], list[tuple[str, Definition]]] = {}
        self._schemas: dict[tuple[str, str], set[str]] = other_side._schemas if other_side else {}
        self._spellings: dict[tuple[str, str], set[str] | None] = other_side._spellings if other_side else {}

    def statements(self, definition: Definition, variant: Variant, lists_skipped: bool = True) -> ParsedSql:
        place = (variant, definition.dialect, definition.default_db, definition.default_schema)
        is_embedded = not definition.file.lower().endswith((".sql", ".sqlx"))
        if (key := (*place, lists_skipped, is_embedded)) not in self._parsed:
            functions = self._shadowed_names if definition.dialect == "snowflake" else frozenset()
            self._parsed[key] = ParsedSql(*place, functions, lists_skipped, self.codebase.cache, is_embedded)
        return self._parsed[key]

    @cached_property
    def _shadowed_names(self) -> frozenset[str]:
        """Those of both sides, so that a call of a deleted function is still seen as one."""
        scripts = (side.text(one) for side in self._codebases for one in side.scripts_with("function"))
        return frozenset().union(*(shadowed_names(text, "snowflake", False) for text in set(scripts)))

    def rendering(self, definition: Definition) -> Rendering:
        """A script's SQL, which unlike a model's does not depend on the columns of other tables."""
        if definition.id not in self._renderings:
            self._renderings[definition.id] = self.codebase.render(definition, lambda _: None)
        return self._renderings[definition.id]

    def scripts(self, definition: Definition) -> list[ParsedSql]:
        if definition.kind not in SCRIPT_KINDS:
            return []
        if definition.id not in self._scripts:
            variants = self.rendering(definition).variants
            parsed = (self.statements(definition, variant) for variant in variants)
            self._scripts[definition.id] = [self.members.added_to(one, definition) for one in parsed]
        return self._scripts[definition.id]

    def field_script(self, definition: Definition) -> FieldScript | None:
        """A consumer's SQL. None for any other definition, and for a consumer that cannot be read at all."""
        is_due = definition.kind == "consumer" and definition.id not in self._field_scripts
        if is_due and (sql := self.rendering(definition).consumer):
            defaults = (definition.default_db, definition.default_schema)
            self._field_scripts[definition.id] = FieldScript(sql, definition.dialect, *defaults)
        return self._field_scripts.get(definition.id)

    def reads(self, definition: Definition) -> list[str]:
        if fields := self.field_script(definition):
            return [*definition.depends_on, *fields.reads]
        named = (
            name
            for found in self.scripts(definition)
            for name in (*found.tables.reads, *found.tables.objects)
        )
        return [*definition.depends_on, *named]

    def writes(self, definition: Definition) -> list[str]:
        if definition.kind in ("source", "test", "avro", "consumer") or self.is_idle(definition):
            return []
        named = [name for found in self.scripts(definition) for name in found.tables.writes]
        if definition.target and not any(found.tables.filled for found in self.scripts(definition)):
            return [definition.target, *named]
        return named

    def is_idle(self, definition: Definition) -> bool:
        scripts = self.scripts(definition)
        return bool(scripts) and all(found.is_idle for found in scripts)

    def is_named_by_file(self, definition: Definition) -> bool:
        """Whether its table's name comes from the file's, and not from its SQL, its tool or the catalog."""
        if definition.kind not in SCRIPT_KINDS or "." in (definition.target or "."):
            return False
        return not any(found.tables.filled for found in self.scripts(definition))

    def writers(self, name: str) -> list[tuple[str, Definition]]:
        """Each definition that may write a table of this name, with the name that it uses."""
        word = last_part(name)
        place = (word, _schema_word(name))
        if place not in self._writers:
            named = {one.id: one for one in self.codebase.writers(*place) if self._may_name(one, *place)}
            scripts = (named | self.members.scripts).values()
            builders = (*self._by_target.get(word, ()), *self.codebase.unlisted.builders(*place))
            self._writers[place] = [
                (written, definition)
                for definition in (*builders, *scripts)
                for written in self.writes(definition)
                if last_part(written) == word
            ]
        return self._writers[place]

    def readers(self, name: str) -> list[Definition]:
        """Every definition that may read a table of this name, and a few that do not."""
        word, schema = last_part(name), _schema_word(name)
        named = [
            found for found in self.codebase.readers(word, schema) if self._may_name(found, word, schema)
        ]
        return [*named, *self._other_readers(word, schema)]

    def _other_readers(self, word: str, schema: str) -> list[Definition]:
        return [*self.codebase.unlisted.readers(word, schema), *self.codebase.wildcard_readers(schema, word)]

    def read_beside(self, name: str) -> Iterator[str]:
        """All the names that the possible readers of this table read."""
        return (read for reader in self.readers(name) for read in self.reads(reader))

    def fuller_names(self, name: str, stem: str) -> set[str]:
        """At least those of `read_beside(name)` that are longer than `stem` and end with it.

        Of the many scripts that spell it alike, only one is parsed.
        """
        word, schema = last_part(name), _schema_word(name)
        names = {read for one in self._other_readers(word, schema) for read in self.reads(one)}
        seen: set[str] = set()
        readers = self.codebase.likely_readers(word, schema)
        kept = self._kept_spellings(readers, stem)
        for reader in readers:
            spellings = kept[reader.id] if reader.id in kept else self._fuller_spellings(reader, stem)
            if (spellings is None or not spellings <= seen) and self._is_reader(reader, word, schema):
                names.update(read := self.reads(reader))
                seen.update(map(unquoted, read))
        return names

    def _kept_spellings(self, readers: list[Definition], stem: str) -> dict[str, set[str] | None]:
        """Those of the readers that have a key, in one entry of the cache, so that no text is read again."""
        keyed = [(one, key) for one in readers if (key := self.codebase.key(one))]
        return self.codebase.cache.remember(
            cache_key("spellings", stem, [key for _, key in keyed]),
            dict[str, set[str] | None],
            lambda: {one.id: self._fuller_spellings(one, stem) for one, _ in keyed},
        )

    def _is_reader(self, definition: Definition, word: str, schema: str) -> bool:
        return self.codebase.mentions(definition, word) and self._may_name(definition, word, schema)

    def _fuller_spellings(self, reader: Definition, stem: str) -> set[str] | None:
        if reader.kind != "script" or reader.default_db or reader.default_schema or reader.depends_on:
            return None
        if (key := (reader.fingerprint, stem)) not in self._spellings:
            sql = without_template(self.codebase.text(reader), stem)
            if sql is None:
                sql = " ".join(one.variant.sql for one in self.scripts(reader))
            self._spellings[key] = fuller_spellings(sql, stem)
        return self._spellings[key]

    def tests(self, name: str) -> list[Definition]:
        """The tests that may declare that they read a table of this name."""
        unlisted = self.codebase.unlisted.readers(last_part(name), _schema_word(name))
        return [one for one in (*self.codebase.declared_readers(name), *unlisted) if one.kind == "test"]

    def _may_name(self, definition: Definition, word: str, schema: str) -> bool:
        """False if the text only names a table of another schema, which saves parsing it."""
        if not schema or definition.kind not in SCRIPT_KINDS:
            return True
        if object_kind(word):
            return self._may_use(definition, plain_name(word), schema)
        if (definition.fingerprint, word) not in self._schemas:
            self._schemas[definition.fingerprint, word] = self._hashed_schemas(definition, word)
        return not self._schemas[definition.fingerprint, word].isdisjoint((digest(""), digest(schema)))

    def _hashed_schemas(self, definition: Definition, word: str) -> set[str]:
        """Kept, since a hundred schemas may each have a table of one name. Digests show no secret."""

        def hashed() -> set[str]:
            return set(map(digest, self._schemas_named(definition, word)))

        key = self.codebase.key(definition)
        return (
            self.codebase.cache.remember(cache_key("schemas", key, word), set[str], hashed)
            if key
            else hashed()
        )

    def _may_use(self, definition: Definition, word: str, schema: str) -> bool:
        """The same for an object. BigQuery calls a function by its dataset, so `sum(` is not `udf.sum`."""
        if definition.dialect != "bigquery":
            return True
        text = self.codebase.text(definition).lower()
        starts = (found.start() for found in re.finditer(rf"{re.escape(word)}\b", text))
        befores = (text[max(start - len(schema) - 3, 0) : start].removesuffix("`") for start in starts)
        return any(before.endswith((f"{schema}.", f"{schema}`.", "}.")) for before in befores)

    def _schemas_named(self, definition: Definition, word: str) -> set[str]:
        """The schema of each mention of the word, or an empty string for a mention with none."""
        rendered = " ".join(found.variant.sql for found in self.scripts(definition))
        text = without_comments(rendered or self.codebase.text(definition)).lower()
        starts = [match.start() for match in re.finditer(rf"{re.escape(word)}(?!\w)", text)]
        befores = (_BEFORE.match(text[max(start - _ROOM_FOR_SCHEMA, 0) : start][::-1]) for start in starts)
        schemas = {_literal((match["schema"] or "")[::-1]) for match in befores if match}
        target = definition.target or ""
        if last_part(target) == word and ("." in target or word not in map(last_part, written_names(text))):
            schemas.add(_schema_word(target))
        return schemas or {""}

    def builds(self, name: str) -> bool:
        """Whether a model, a seed or a source has exactly this name."""
        unlisted, place = self.codebase.unlisted, (last_part(name), _schema_word(name))
        found = (one for search in (unlisted.builders, unlisted.sources) for one in search(*place))
        return self.codebase.builder(name) is not None or any(one.target == name for one in found)

    def matching(self, name: str) -> list[str]:
        """The tables of the repository that a wildcard table stands for."""
        if not name.rstrip('"').endswith("*"):
            return []
        schema = _schema_word(name)
        words = sorted(self.codebase.named_like(schema, last_part(name).removesuffix("*")))
        found = (written for word in words for written, _ in self.writers(f"{schema}.{word}".lstrip(".")))
        return list(dict.fromkeys(one for one in found if _schema_word(one) in ("", schema) or not schema))

    def sources(self, name: str) -> list[Definition]:
        listed = (found for found in self._by_target.get(last_part(name), ()) if found.kind == "source")
        return [*listed, *self.codebase.unlisted.sources(last_part(name), _schema_word(name))]

    def upstream(self, definition: Definition) -> set[str]:
        """The names that it and its ancestors read. A name with several possible writers is not followed."""
        definitions = {definition.id: definition}

        def parents(id: str) -> Iterator[str]:
            for name in set(self.reads(definitions[id])):
                exact = [pair for pair in self.writers(name) if pair[0] == name]
                if len(writers := {found.id: found for _, found in exact or self.writers(name)}) == 1:
                    definitions.update(writers)
                    yield from writers

        names = (name for id in reachable([definition.id], parents) for name in self.reads(definitions[id]))
        return {name for name in names if not object_kind(name)}

    @cached_property
    def _by_target(self) -> dict[str, list[Definition]]:
        named = (one for one in self.codebase.definitions.values() if one.kind in ("model", "seed", "source"))
        return grouped((last_part(one.target), one) for one in named if one.target)
