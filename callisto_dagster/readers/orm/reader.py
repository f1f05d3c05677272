"""Reads Alembic's and Django's migrations as scripts that run once. Their code is evaluated on demand."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from posixpath import basename

from msgspec.structs import replace

from callisto_dagster.model.cache import cache_key
from callisto_dagster.model.code import ChosenDialect, Definition, ReadOptions, Rendering, Unreadable
from callisto_dagster.model.spelling import respell
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.orm.declarations import declarations_covered
from callisto_dagster.readers.orm.history import OrmHistory
from callisto_dagster.readers.orm.lowering import MigrationSql
from callisto_dagster.readers.orm.revisions import Revision, app_file, may_be_migration, revision_in
from callisto_dagster.readers.part import WORD, Item, Part, prerendered, refused, skim
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.projects import column_test
from callisto_dagster.readers.sql_text import written_names
from callisto_dagster.readers.unread import kinds
from callisto_dagster.readers.word_hashes import word_hashes

# They come after the migrations that are written in SQL, which may set the database up.
_FIRST_SEQUENCE = 1_000_000
_NAMES_ENGINE = re.compile(
    r"(?m)^[ \t]*sqlalchemy\.url\s*=\s*(\w+)|django\.(?:contrib\.gis\.)?db\.backends\.(\w+)"
)
_ENGINES = {"postgresql": "postgres", "postgis": "postgres", "mssql": "tsql", "mariadb": "mysql"}
_ENGINES |= {name: name for name in ("postgres", "mysql", "oracle", "snowflake", "redshift")}
_SETTINGS = re.compile(r"(?:^|/)(?:alembic\.ini|settings\.py|settings/\w+\.py)$")


@dataclass(frozen=True)
class _Migration(Item):
    """Its words are those of its SQL, which is worked out only if something asks for them."""

    @cached_property
    def _sql(self) -> str:
        return self.render(lambda _: None).variants[0].sql

    @cached_property
    def word_hashes(self) -> bytes:
        return word_hashes(self._sql)

    @cached_property
    def words(self) -> set[str]:
        return set(WORD.findall(self._sql.lower()))

    @cached_property
    def written_names(self) -> set[str]:
        return written_names(self._sql)


@dataclass
class _Migrations(Part):
    lowering: MigrationSql | None = None
    dialect: ChosenDialect | None = None
    applied: list[Item] = field(default_factory=list)


class MigrationReader:
    def __init__(self, options: ReadOptions) -> None:
        self._options, self._selection = options, PathFilter(options.include, options.exclude)

    def _revision(self, tree: Tree, path: str) -> Revision | None:
        key = cache_key("revision", path, tree.files[path], tree.files.get(app_file(path)))
        found = self._options.cache.remember(
            key, list[Revision], lambda: list(filter(None, [revision_in(tree, path)]))
        )
        return found[0] if found else None

    def claims(self, tree: Tree) -> Collection[str]:
        paths = (
            path
            for path in tree.files
            if may_be_migration(path) and self._selection(path) and not kinds.why_ignored(path)
        )
        return [path for path in paths if self._revision(tree, path)]

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        before = base if isinstance(base, _Migrations) else _Migrations()
        revisions = [one for path in sorted(paths) if (one := self._revision(tree, path))]
        history = OrmHistory(revisions, before.lowering.history if before.lowering else None)
        chosen = before.dialect or (self._dialect(tree) if paths else None)
        dialect = chosen.dialect if chosen else "postgres"
        lowering = MigrationSql(tree, history, dialect, before.lowering, self._options.cache)
        part = _Migrations(files=set(paths), lowering=lowering, dialect=chosen, applied=list(before.applied))
        for sequence, one in enumerate(history.new, _FIRST_SEQUENCE + len(before.applied)):
            definition = Definition(
                id=f"{one.scope}::{one.name}",
                kind="migration",
                name=basename(one.path)[:-3],
                file=one.path,
                fingerprint=tree.files[one.path],
                dialect=dialect,
                dialect_source=chosen.source if chosen else "default",
                sequence=sequence,
            )
            part.applied.append(_Migration(definition, partial(_rendered, cache(lowering.rendering), one)))
            part.items += _index_checks(lowering, one, definition) if before.lowering else ()
        part.items += part.applied
        for number, (why, is_certain) in enumerate(history.objections()):
            if is_certain:
                part.items.append(refused(f"{why.file}::{number}", basename(why.file)[:-3], why, dialect))
            else:
                part.problems.append(why)
        if before.lowering:
            part.problems += _edits(before.lowering, lowering)
            part.covered_lines = partial(
                declarations_covered, (before.lowering.tree, tree), [one.path for one in history.new]
            )
        return part

    def _dialect(self, tree: Tree) -> ChosenDialect:
        """That of the application's database, which is seldom the warehouse's."""
        if self._options.dialect in ("postgres", "mysql", "tsql", "oracle"):
            return ChosenDialect(self._options.dialect, "option")
        texts = (skim(tree, path) for path in tree.files if _SETTINGS.search(path))
        named = {
            _ENGINES.get(one or other) for text in texts for one, other in _NAMES_ENGINE.findall(text)
        } - {None}
        return (
            ChosenDialect(str(named.pop()), "profile")
            if len(named) == 1
            else ChosenDialect("postgres", "guess")
        )


def _rendered(render: Callable[[Revision], Rendering], revision: Revision, _: object) -> Rendering:
    return render(revision)


def _edits(base: MigrationSql, head: MigrationSql) -> Iterator[Unreadable]:
    for before in base.history.revisions:
        after = head.history.by_key.get(before.key)
        is_edited = after and base.tree.files[before.path] != head.tree.files[after.path]
        if after and is_edited and base.logic(before) != head.logic(after):
            reason = "it was already applied, so production will not run the edit"
            yield Unreadable(after.path, reason, "Make the change in a new migration.")


def _index_checks(lowering: MigrationSql, revision: Revision, migration: Definition) -> Iterator[Item]:
    """A new index changes no data, but its columns must exist. They are looked for after all migrations."""
    ddl, new = lowering.ddl[revision], lowering.history.new
    others = [one for later in new[new.index(revision) + 1 :] for one in lowering.ddl[later].statements]
    for number, index in enumerate(ddl.indexes if ddl.certain is None else ()):
        later = " ".join(one.sql.sql for one in (*ddl.statements[index.after :], *others)).lower()
        if (
            index.columns
            and index.table.name.lower() not in later
            and not any(one.is_incomplete for one in lowering.ddl.values())
        ):
            table = ddl.named(index.table)
            subject = respell(table, ddl.dialect)
            check = replace(
                migration,
                id=f"{migration.id}::{number}",
                kind="test",
                name="index",
                line=index.line,
                sequence=None,
            )
            rendering = column_test(table, map(ddl.quoted, index.columns), index.line)
            yield Item(
                replace(check, subject=subject, depends_on=(subject,), dialect_source="sql"),
                prerendered(rendering),
            )
