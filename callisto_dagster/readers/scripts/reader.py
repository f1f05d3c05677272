"""Pipeline code outside dbt projects: SQL files, templated or not, SQL in Python files, and Avro schemas."""

import re
from bisect import insort
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from callisto_dagster.model.cache import cache_key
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
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sandbox.messages import HOLE_START, ScriptJob
from callisto_dagster.readers.scripts import migrations, runs, snowflake_cli
from callisto_dagster.readers.scripts.context import INCLUDE, TreeContext
from callisto_dagster.readers.scripts.layout import Layout, NamesInSql
from callisto_dagster.readers.scripts.outlines import OutlinedItem, ScriptOutline, python_sql
from callisto_dagster.readers.scripts.render import has_braces, render_script
from callisto_dagster.readers.scripts.selection import SQL_SUFFIXES, ScriptSelection
from callisto_dagster.readers.scripts.sql_cues import may_hold_sql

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
        self._selection, self._cache = ScriptSelection(options), options.cache
        settings = (options.variables, options.env, options.default_db, options.default_schema)
        self._settings_key = cache_key("settings of scripts", repr(settings))
        self._files: dict[bytes, _ScriptFile] = {}

    def claims(self, tree: Tree) -> Collection[str]:
        suffixes = (*SQL_SUFFIXES, ".avsc", ".py")
        return [
            path for path in tree.files if path.lower().endswith(suffixes) and self._selection.selects(path)
        ]

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        before = base if isinstance(base, _Scripts) else _Scripts()
        why_ignored = partial(self._selection.why_ignored, tree)
        paths = [path for path in paths if not why_ignored(path)]
        sql_files = [path for path in paths if path.lower().endswith(SQL_SUFFIXES)]
        self._dialects.look_at(tree, sql_files)
        history = migrations.MigrationHistory(tree, sql_files, before.history)
        scripts = [path for path in sql_files if path not in history.sequence]
        layout = Layout(
            scripts, self._options.table_paths, NamesInSql(tree, sql_files, self._cache), before.layout
        )
        part = _Scripts(why_ignored=why_ignored, history=history, layout=layout)
        part.table_folders = layout.table_folders
        context = TreeContext(tree, history.sequence, layout)
        part.files.update(context.read_settings(sql_files, self._options.env))
        part.skipped = context.skipped_settings
        self._follow_runs(context, sql_files, part, before)
        # Python first, since a DAG gives the `params` of the SQL files that it runs.
        for path in paths:
            if path.endswith(".py"):
                self._read_python(context, path, part)
        files = {path: self._file(context, path) for path in paths if not path.endswith(".py")}
        # A file that others include is no script of its own. A change to it reaches those others.
        included = {
            path: {context.find_included(name, path) for name in file.includes}
            for path, file in files.items()
        }
        inner = set().union(*included.values())
        fragments = {found for path in files.keys() - inner for found in included[path]}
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
        """Reads a file, unless its outline is known. One that includes or runs others is always read."""
        params, layout, known = context.params.get(path), context.layout, self._options.known_files.get(path)
        key = cache_key(
            "script",
            (path, context.tree.files[path], self._settings_key, self._dialects.of(path), known),
            (context.sequence.get(path), repr(params), layout.table_of(path), layout.is_check(path)),
        )
        if key in self._files:
            return self._files[key]

        def make() -> Item:
            item = self._file_item(context, path, path, params[0] if params else {})
            is_own_job = params is not None or known is not None
            return Item(item.definition, item.render, item.text, () if is_own_job else [(path, 1)])

        if outline := self._cache.get(key, ScriptOutline):
            outlined = OutlinedItem(outline, make, key, self._cache)
        else:
            item = make()
            includes = INCLUDE.findall(item.text) if "{%" in item.text else []
            if includes or path in context.files_run:
                return _ScriptFile(item, includes)
            self._cache.put(key, outline := ScriptOutline.of(item))
            outlined = OutlinedItem(outline, lambda: item, key, self._cache)
        return self._files.setdefault(key, _ScriptFile(outlined, []))

    def _follow_runs(
        self, context: TreeContext, sql_files: list[str], part: _Scripts, base: _Scripts
    ) -> None:
        for path in sql_files:
            with suppress(UnreadableError):
                if self._may_run_files(context.tree, path):
                    text = read_text(context.tree, path)
                    text = self._with_client_variables(text, context.params.get(path, [{}])[0])
                    context.files_run[path] = runs.runs_in(text, path, context.find)
        runs.pass_parameters(context.files_run, context.params)
        part.tree, part.files_run = context.tree, context.files_run
        if base.tree:
            kept = base.tree.files.keys() & context.tree.files.keys()
            part.problems += runs.changed_runs((base.files_run, part.files_run), kept)
            part.items += map(self._violation, runs.missing_files(base.files_run, part.files_run))

    def _may_run_files(self, tree: Tree, path: str) -> bool:
        key = cache_key("runs files", tree.files[path])
        return self._cache.remember(key, bool, lambda: runs.may_run_files(read_text(tree, path)))

    def _with_client_variables(self, text: str, params: dict[str, Any]) -> str:
        env = {snowflake_cli.ENV + name: value for name, value in self._options.env.items()}
        return snowflake_cli.with_variables(text, env | params | dict(self._options.variables))

    def _read_python(self, context: TreeContext, path: str, part: Part) -> None:
        tree = context.tree
        try:
            module = python_sql(self._cache, tree, path)
        except UnreadableError as error:
            if may_hold_sql(skim(tree, path)):
                part.problems.append(error.unreadable)
            # Its outputs are unknown, but a change to a table that it names must still reach it.
            if names := " ".join(_READ_IN_PYTHON.findall(skim(tree, path))):
                unread = replace(self._definition(path, path, path, self._dialects.of(path)), kind="test")
                part.items.append(Item(unread, prerendered(Rendering(unreadable=error.unreadable)), names))
            return
        for written, params in module.templates:
            if found := context.find(written, path):
                if params not in (uses := context.params.setdefault(found, [])):
                    insort(uses, params, key=repr)
                part.files.add(path)
        if module.statements or path in part.files:
            part.programs[path] = repr_digest(module.templates)
        for statement in module.statements:
            dialect = self._dialects.of_embedded(path, (found.text for found in module.statements))
            definition = self._definition(f"{path}::{statement.name}", statement.name, path, dialect)
            # The job's output belongs to a bare SELECT only if the file holds no other statement.
            target = self._known(path).target if len(module.statements) == 1 else None
            definition = replace(definition, line=statement.lines[0], target=target)
            item = self._item(context, definition, statement.text, statement.params, statement.lines)
            text = " ".join([item.text, *module.names]) if HOLE_START in statement.text else item.text
            part.items.append(
                Item(item.definition, item.render, text, [(path, line) for line in statement.lines])
            )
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
            text = read_text(context.tree, path)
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
        # The order of a set differs between processes, and the fingerprint is kept in the cache.
        settings = job and (job.variables, job.env, job.includes, sorted(job.fixed_variables))
        definition = replace(definition, fingerprint=repr_digest(source.sql, settings, definition.target))
        searched = " ".join([source.sql, *job.includes.values(), str(variables)]) if job else source.sql
        return Item(
            definition, lambda _: render_script(self._sandbox, definition, source, job, known), searched
        )


def _spelled(part: str, dialect: str) -> str:
    """Spells a folder's name as part of a table's, quoting a BigQuery project with dashes."""
    return respell(part if "-" not in part or dialect != "bigquery" else f"`{part}`", dialect)
