"""Pipeline code outside dbt projects: SQL files, templated or not, SQL in Python files, and Avro schemas."""

import re
from bisect import insort
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from callisto_dagster.model.code import (
    ChosenDialect,
    Definition,
    KnownFile,
    ReadOptions,
    Rendering,
    Unreadable,
    Variant,
)
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import respell
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import (
    Item,
    Part,
    UnreadableError,
    prerendered,
    read_text,
    refused,
    skim,
)
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sandbox.messages import HOLE_START, ScriptJob
from callisto_dagster.readers.scripts import migrations, runs, snowflake_cli
from callisto_dagster.readers.scripts.context import INCLUDE, TreeContext
from callisto_dagster.readers.scripts.layout import Layout
from callisto_dagster.readers.scripts.python_sql import Module, may_hold_sql, read_python
from callisto_dagster.readers.scripts.render import has_braces, render_script
from callisto_dagster.readers.unread import kinds

_SQL_SUFFIXES = (".sql", ".hql", ".ddl", ".sql.jinja", ".sql.j2")
_READ_IN_PYTHON = re.compile(r"(?i)\b(?:from|join)\s++([\w.{}]++)(?!\s++import\b)")


@dataclass
class _Scripts(Part):
    """What the head of a change needs to know of its base."""

    history: migrations.MigrationHistory | None = None
    layout: Layout | None = None
    tree: Tree | None = None
    files_run: dict[str, list[runs.FileRun]] = field(default_factory=dict)


class _ScriptFile(NamedTuple):
    item: Item
    includes: list[str]


class ScriptReader:
    def __init__(self, options: ReadOptions, sandbox: Sandbox, dialects: Dialects) -> None:
        self._options, self._sandbox, self._dialects = options, sandbox, dialects
        self._selection = PathFilter(options.include, options.exclude)
        self._modules: dict[str, Module] = {}  # by content id
        self._texts: dict[str, str] = {}  # by content id
        self._files: dict[tuple[object, ...], _ScriptFile] = {}

    def claims(self, tree: Tree) -> Collection[str]:
        suffixes = (*_SQL_SUFFIXES, ".avsc", ".py")
        return [path for path in tree.files if path.lower().endswith(suffixes) and self._selection(path)]

    def why_ignored(self, tree: Tree, path: str) -> str | None:
        if path in self._options.known_files:
            return None
        if migrations.is_undo(path):
            return "it runs only when someone rolls back"
        return None if self._options.include else kinds.why_ignored(path, tree)

    def _text(self, tree: Tree, path: str) -> str:
        if tree.files[path] not in self._texts:
            self._texts[tree.files[path]] = read_text(tree, path)
        return self._texts[tree.files[path]]

    def _texts_of(self, tree: Tree, paths: list[str]) -> Iterator[str]:
        for path in paths:
            with suppress(UnreadableError):
                yield self._text(tree, path)

    def look_at(self, tree: Tree, paths: Collection[str]) -> None:
        """Detects the dialects, which must come before `read`."""
        sql_files = (path for path in paths if path.lower().endswith(_SQL_SUFFIXES))
        self._dialects.look_at(tree, [path for path in sql_files if not self.why_ignored(tree, path)])

    def read(
        self, tree: Tree, paths: Collection[str], base: Part | None, taken: Collection[tuple[str, int]] = ()
    ) -> Part:
        """`taken` has the file and line of each piece of SQL that was read as part of a DataFrame job."""
        before = base if isinstance(base, _Scripts) else _Scripts()
        paths = [path for path in paths if not self.why_ignored(tree, path)]
        sql_files = [path for path in paths if path.lower().endswith(_SQL_SUFFIXES)]
        history = migrations.MigrationHistory(tree, sql_files, before.history)
        scripts = [path for path in sql_files if path not in history.sequence]
        layout = Layout(
            scripts, self._options.table_paths, lambda: self._texts_of(tree, sql_files), before.layout
        )
        part = _Scripts(why_ignored=partial(self.why_ignored, tree), history=history, layout=layout)
        part.table_folders = layout.table_folders
        context = TreeContext(tree, history.sequence, layout)
        part.files.update(context.read_settings(sql_files, self._options.env))
        part.skipped = context.skipped_settings
        self._follow_runs(context, sql_files, part, before)
        # Python first, since a DAG gives the `params` of the SQL files that it runs.
        for path in paths:
            if path.endswith(".py"):
                self._read_python(context, path, part, taken)
        files = {path: self._file(context, path) for path in paths if not path.endswith(".py")}
        # A file that others include is no script of its own. A change to it reaches those others.
        included = {
            path: {context.find_included(name, path) for name in file.includes}
            for path, file in files.items()
        }
        inner = set().union(*included.values())
        fragments = {found for path in files.keys() - inner for found in included[path]}
        fragments |= {path for path in files if (path, 1) in taken}
        fragments -= {*self._options.known_files, *context.params}
        part.files.update(files, filter(None, inner))
        part.problems += history.doubts()
        part.items += [self._violation(found) for found in history.violations()]
        part.items += [file.item for path, file in files.items() if path not in fragments]
        for path, (_, *others) in context.params.items():
            part.items += [self._file_item(context, f"{path}::{repr_digest(p)[:8]}", path, p) for p in others]
        return part

    def _violation(self, why: Unreadable) -> Item:
        name = why.file.rpartition("/")[2].rpartition(".")[0].replace(".", "_")
        return refused(f"{why.file}::refused", name, why, self._dialects.of(why.file).dialect)

    def _file(self, context: TreeContext, path: str) -> _ScriptFile:
        """Reads a file, reusing the base's result unless the file includes others."""
        key = (
            path,
            context.tree.files[path],
            context.sequence.get(path),
            repr(context.params.get(path)),
            repr(context.layout.table_of(path)),
            context.layout.is_check(path),
            tuple(context.files_run.get(path, ())),
        )
        if key not in self._files or self._files[key].includes:
            item = self._file_item(context, path, path, context.params.get(path, [{}])[0])
            self._files[key] = _ScriptFile(item, INCLUDE.findall(item.text) if "{%" in item.text else [])
        return self._files[key]

    def _follow_runs(
        self, context: TreeContext, sql_files: list[str], part: _Scripts, base: _Scripts
    ) -> None:
        for path in sql_files:
            with suppress(UnreadableError):
                if runs.may_run_files(text := self._text(context.tree, path)):
                    text = self._with_client_variables(text, context.params.get(path, [{}])[0])
                    context.files_run[path] = runs.runs_in(text, path, context.find)
        runs.pass_parameters(context.files_run, context.params)
        part.tree, part.files_run = context.tree, context.files_run
        if base.tree:
            kept = base.tree.files.keys() & context.tree.files.keys()
            part.problems += runs.changed_runs((base.files_run, part.files_run), kept)
            part.items += map(self._violation, runs.missing_files(base.files_run, part.files_run))

    def _with_client_variables(self, text: str, params: dict[str, Any]) -> str:
        env = {snowflake_cli.ENV + name: value for name, value in self._options.env.items()}
        return snowflake_cli.with_variables(text, env | params | dict(self._options.variables))

    def _read_python(
        self, context: TreeContext, path: str, part: Part, taken: Collection[tuple[str, int]]
    ) -> None:
        tree = context.tree
        try:
            if tree.files[path] not in self._modules:
                self._modules[tree.files[path]] = (
                    read_python(tree, path) if may_hold_sql(read_text(tree, path)) else Module()
                )
        except UnreadableError as error:
            if may_hold_sql(skim(tree, path)):
                part.problems.append(error.unreadable)
            # Its outputs are unknown, but a change to a table that it names must still reach it.
            if names := " ".join(_READ_IN_PYTHON.findall(skim(tree, path))):
                unread = replace(self._definition(path, path, path, self._dialects.of(path)), kind="test")
                part.items.append(Item(unread, prerendered(Rendering(unreadable=error.unreadable)), names))
            return
        module = self._modules[tree.files[path]]
        for written, params in module.templates:
            if params and (found := context.find(written, path)):
                if params not in (uses := context.params.setdefault(found, [])):
                    insort(uses, params, key=repr)
                part.files.add(path)
        if module.statements or path in part.files:
            part.programs[path] = repr_digest([use for use in module.templates if use[1]])
        for statement in module.statements:
            if any((path, line) in taken for line in statement.lines):
                continue
            dialect = self._dialects.of_embedded(path, (found.text for found in module.statements))
            definition = self._definition(f"{path}::{statement.name}", statement.name, path, dialect)
            # The job's output belongs to a bare SELECT only if the file holds no other statement.
            target = self._known(path).target if len(module.statements) == 1 else None
            definition = replace(definition, line=statement.lines[0], target=target)
            item = self._item(context, definition, statement.text, statement.params, statement.lines)
            if HOLE_START in statement.text:
                item = Item(item.definition, item.render, " ".join([item.text, *module.names]))
            part.items.append(item)
            part.files.add(path)

    def _file_item(self, context: TreeContext, id: str, path: str, params: dict[str, Any]) -> Item:
        file = path.rpartition("/")[2]
        name = file.rpartition(".")[0] if path in context.sequence else file.partition(".")[0]
        definition = self._definition(id, name, path, self._dialects.of(path))
        if path.lower().endswith(".avsc"):
            definition = replace(definition, kind="avro")
        elif path in context.sequence:
            definition = replace(definition, kind="migration", sequence=context.sequence[path])
        elif context.layout.is_check(path):
            definition = replace(definition, kind="test", name=f"{path.split('/')[-2]}_{name}")
        else:
            written = context.layout.table_of(path) or [name]
            defaults = [definition.default_db, definition.default_schema] if definition.default_schema else []
            parts = [*defaults[: 3 - len(written)], *(_spelled(part, definition.dialect) for part in written)]
            target = self._known(path).target or ".".join(filter(None, parts))
            definition = replace(definition, name=written[-1], target=target)
        try:
            text = self._text(context.tree, path)
            if definition.kind == "avro":
                return Item(
                    replace(definition, fingerprint=repr_digest(text)),
                    prerendered(Rendering((Variant("full", text),))),
                )
            text = migrations.forward_part(text) if definition.kind == "migration" else text
            if definition.dialect == "snowflake":
                text = self._with_client_variables(text, params)
                text = runs.without_runs(text, runs.runs_in(text, path, context.find))
                text = params.get(runs.CALLERS_DEFAULTS, "") + text
            return self._item(context, definition, text, params)
        except UnreadableError as error:
            definition = replace(definition, fingerprint=context.tree.files[path])
            return Item(
                definition, prerendered(Rendering(unreadable=error.unreadable)), skim(context.tree, path)
            )

    def _known(self, path: str) -> KnownFile:
        return self._options.known_files.get(path, KnownFile())

    def _definition(self, id: str, name: str, path: str, chosen: ChosenDialect) -> Definition:
        options, known, dialect = self._options, self._known(path), chosen.dialect
        return Definition(
            id=id,
            kind="script",
            name=name,
            file=path,
            fingerprint="",
            dialect=dialect,
            dialect_source=chosen.source,
            default_db=respell(options.default_db, dialect) if options.default_db else known.default_db,
            default_schema=respell(options.default_schema, dialect)
            if options.default_schema
            else known.default_schema,
        )

    def _item(
        self,
        context: TreeContext,
        definition: Definition,
        text: str,
        params: dict[str, Any],
        lines: tuple[int, ...] = (),
    ) -> Item:
        variables = params | dict(self._options.variables)
        source = Variant("full", migrations.with_placeholders(text, variables), lines)
        job = None
        if has_braces(source.sql):
            includes = context.includes(text, definition.file)
            job = ScriptJob(
                text=source.sql,
                variables=variables,
                env=dict(self._options.env),
                includes=includes,
                fixed_variables=frozenset(self._options.variables),
            )
        known = self._known(definition.file)
        definition = replace(definition, fingerprint=repr_digest(source.sql, job, definition.target))
        searched = " ".join([source.sql, *job.includes.values(), str(variables)]) if job else source.sql
        return Item(
            definition, lambda _: render_script(self._sandbox, definition, source, job, known), searched
        )


def _spelled(part: str, dialect: str) -> str:
    """Spells a folder's name as part of a table's, quoting a BigQuery project with dashes."""
    return respell(part if "-" not in part or dialect != "bigquery" else f"`{part}`", dialect)
