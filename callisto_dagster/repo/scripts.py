"""Pipeline code outside dbt projects: SQL files, templated or not, SQL in Python files, and Avro schemas."""

import re
from bisect import insort
from contextlib import suppress
from dataclasses import dataclass, field
from posixpath import normpath
from typing import Any, NamedTuple

from msgspec.structs import replace

from callisto_dagster.model.code import Definition, KnownFile, ReadOptions, Rendering, Variant
from callisto_dagster.model.spelling import respell
from callisto_dagster.model.tree import Tree
from callisto_dagster.repo import migrations
from callisto_dagster.repo.holes import fill_holes
from callisto_dagster.repo.part import Item, Part, UnreadableError, digest, read_text, ready, skim
from callisto_dagster.repo.patterns import nearness
from callisto_dagster.repo.python_sql import Module, may_hold_sql, read_python
from callisto_dagster.repo.sandbox.client import Sandbox
from callisto_dagster.repo.sandbox.messages import HOLE_START, ScriptJob
from callisto_dagster.repo.sql_text import without_comments
from callisto_dagster.repo.yaml_file import entry, read_yaml

_SQL_SUFFIXES = (".sql", ".hql", ".ddl", ".sql.jinja", ".sql.j2")
_OTHERS_CODE = re.compile(r"(^|/)(node_modules|site-packages|dbt_packages|dbt_modules|\.venv)/")
# Examples and tests make tables too, and no production job reads them.
_NOT_PRODUCTION = re.compile(
    r"(^|/)(docs?|tests?|testdata|fixtures)/|(^|/)(test_[^/]*|[^/]*_test|conftest)\.py$"
)
_INCLUDE = re.compile(r"""\{%[-+]?\s*+(?:include|import|from|extends)\s++['"]([^'"\n]++)['"]""")
_READ_IN_PYTHON = re.compile(r"(?i)\b(?:from|join)\s++([\w.{}]++)(?!\s++import\b)")
_BRACES = re.compile(r"\{[{%#]")
_SURELY_JINJA = re.compile(r"\{[{%][-+]?\s*+[A-Za-z_(]")
_SCHEMACHANGE_CONFIG = "schemachange-config.yml"


@dataclass
class _Surroundings:
    """What the other files of a tree tell about its SQL files."""

    tree: Tree
    sequence: dict[str, int]
    dialects: dict[str, str]  # of the dbt projects, by folder
    by_name: dict[str, list[str]] = field(default_factory=dict)
    # For each file, the parameters of each task that runs it.
    params: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    def find(self, written: str, near: str) -> str | None:
        """The file that a template path means, whatever the search path: the nearest that ends so."""
        ending = "/" + normpath(written).lstrip("./")
        found = [
            path for path in self.by_name.get(ending.rpartition("/")[2], ()) if f"/{path}".endswith(ending)
        ]
        return max(found, key=lambda path: nearness(path, near), default=None)

    def dialect(self, path: str) -> str:
        nearest = max(self.dialects, key=lambda folder: nearness(folder, path), default=None)
        return "snowflake" if nearest is None else self.dialects[nearest]

    def includes(self, text: str, path: str) -> dict[str, str]:
        found: dict[str, str] = {}
        pending = _INCLUDE.findall(text)
        while pending:
            name = pending.pop()
            if name not in found and (included := self.find(name, path)):
                found[name] = read_text(self.tree, included)
                pending += _INCLUDE.findall(found[name])
        return found


class _File(NamedTuple):
    item: Item
    includes: list[str]


class Scripts:
    def __init__(self, options: ReadOptions, sandbox: Sandbox) -> None:
        self._options = options
        self._sandbox = sandbox
        self._modules: dict[str, Module] = {}  # by content id
        self._files: dict[tuple[object, ...], _File] = {}

    def may_read(self, path: str) -> bool:
        if not path.lower().endswith((*_SQL_SUFFIXES, ".avsc", ".py")):
            return False
        if path in self._options.known_files or self._options.include:
            return True
        return not (_OTHERS_CODE.search(path) or _NOT_PRODUCTION.search(path) or migrations.is_undo(path))

    def read(self, tree: Tree, paths: list[str], dbt_dialects: dict[str, str]) -> Part:
        part = Part()
        sql_files = [path for path in paths if path.lower().endswith(_SQL_SUFFIXES)]
        around = _Surroundings(tree, migrations.sequence(sql_files), dbt_dialects)
        for path in sql_files:
            around.by_name.setdefault(path.rpartition("/")[2], []).append(path)
        self._read_schemachange(around, sql_files, part)
        # Python first, since a DAG gives the `params` of the SQL files that it runs.
        for path in paths:
            if path.endswith(".py"):
                self._read_python(around, path, part)
        files = {path: self._file(around, path) for path in paths if not path.endswith(".py")}
        # A file that others include is no script of its own. A change to it reaches those others.
        included = {path: {around.find(name, path) for name in file.includes} for path, file in files.items()}
        inner = set().union(*included.values())
        fragments = {found for path in files.keys() - inner for found in included[path]}
        fragments -= {*self._options.known_files, *around.params}
        part.files.update(files)
        part.items += [file.item for path, file in files.items() if path not in fragments]
        for path, (_, *others) in around.params.items():
            part.items += [self._file_item(around, f"{path}::{digest(p)[:8]}", path, p) for p in others]
        return part

    def _file(self, around: _Surroundings, path: str) -> _File:
        """Read once for both sides of a change, unless it depends on other files."""
        key = (path, around.tree.files[path], around.sequence.get(path), repr(around.params.get(path)))
        if key not in self._files or self._files[key].includes:
            item = self._file_item(around, path, path, around.params.get(path, [{}])[0])
            self._files[key] = _File(item, _INCLUDE.findall(item.text) if "{%" in item.text else [])
        return self._files[key]

    def _read_schemachange(self, around: _Surroundings, sql_files: list[str], part: Part) -> None:
        for config in sorted(
            (path for path in around.tree.files if path.endswith(_SCHEMACHANGE_CONFIG)), key=len
        ):
            with suppress(UnreadableError):  # it may itself be a template
                written = entry(read_yaml(around.tree, config).get("vars"))
                values = {name: value for name, value in written.items() if "{{" not in str(value)}
                folder = config.removesuffix(_SCHEMACHANGE_CONFIG)
                around.params |= {path: [values] for path in sql_files if path.startswith(folder)}
                part.files.add(config)

    def _read_python(self, around: _Surroundings, path: str, part: Part) -> None:
        tree = around.tree
        try:
            if tree.files[path] not in self._modules:
                self._modules[tree.files[path]] = (
                    read_python(tree, path) if may_hold_sql(tree, path) else Module()
                )
        except UnreadableError as error:
            part.problems.append(error.unreadable)
            # It builds nothing that we know of, but a change to a table that it names must not pass it by.
            if names := " ".join(_READ_IN_PYTHON.findall(skim(tree, path))):
                unread = replace(self._definition(around, path, path, path), kind="test")
                part.items.append(Item(unread, ready(Rendering(unreadable=error.unreadable)), names))
            return
        module = self._modules[tree.files[path]]
        for written, params in module.templates:
            if params and (found := around.find(written, path)):
                if params not in (uses := around.params.setdefault(found, [])):
                    insort(uses, params, key=repr)
                part.files.add(path)
        for statement in module.statements:
            definition = self._definition(around, f"{path}::{statement.name}", statement.name, path)
            # The job's output belongs to a bare SELECT only if the file holds no other statement.
            target = self._known(path).target if len(module.statements) == 1 else None
            definition = replace(definition, line=statement.lines[0], target=target)
            item = self._item(around, definition, statement.text, statement.params, statement.lines)
            if HOLE_START in statement.text:
                item = Item(item.definition, item.render, " ".join([item.text, *module.names]))
            part.items.append(item)
            part.files.add(path)

    def _file_item(self, around: _Surroundings, id: str, path: str, params: dict[str, Any]) -> Item:
        file = path.rpartition("/")[2]
        name = file.rpartition(".")[0] if path in around.sequence else file.partition(".")[0]
        definition = self._definition(around, id, name, path)
        if path.lower().endswith(".avsc"):
            definition = replace(definition, kind="avro")
        elif path in around.sequence:
            definition = replace(definition, kind="migration", sequence=around.sequence[path])
        else:
            named = respell(name, definition.dialect)
            parts = (
                (definition.default_db, definition.default_schema, named)
                if definition.default_schema
                else (named,)
            )
            definition = replace(definition, target=self._known(path).target or ".".join(filter(None, parts)))
        try:
            text = read_text(around.tree, path)
            if definition.kind == "avro":
                return Item(
                    replace(definition, fingerprint=digest(text)), ready(Rendering((Variant("full", text),)))
                )
            text = migrations.forward_part(text) if definition.kind == "migration" else text
            return self._item(around, definition, text, params)
        except UnreadableError as error:
            definition = replace(definition, fingerprint=around.tree.files[path])
            return Item(definition, ready(Rendering(unreadable=error.unreadable)), skim(around.tree, path))

    def _known(self, path: str) -> KnownFile:
        return self._options.known_files.get(path, KnownFile())

    def _definition(self, around: _Surroundings, id: str, name: str, path: str) -> Definition:
        options, known = self._options, self._known(path)
        dialect = options.dialect or known.dialect or around.dialect(path)
        return Definition(
            id=id,
            kind="script",
            name=name,
            file=path,
            fingerprint="",
            dialect=dialect,
            default_db=respell(options.default_db, dialect) if options.default_db else known.default_db,
            default_schema=respell(options.default_schema, dialect)
            if options.default_schema
            else known.default_schema,
        )

    def _item(
        self,
        around: _Surroundings,
        definition: Definition,
        text: str,
        params: dict[str, Any],
        lines: tuple[int, ...] = (),
    ) -> Item:
        variables = params | dict(self._options.variables)
        source = Variant("full", migrations.with_placeholders(text, variables), lines)
        job = None
        if _BRACES.search(source.sql):
            includes = around.includes(text, definition.file)
            job = ScriptJob(
                text=source.sql, variables=variables, env=dict(self._options.env), includes=includes
            )
        definition = replace(definition, fingerprint=digest(source.sql, job, definition.target))
        searched = " ".join([source.sql, *job.includes.values(), str(variables)]) if job else source.sql
        return Item(definition, lambda _: self._render(definition, source, job), searched)

    def _render(self, definition: Definition, source: Variant, job: ScriptJob | None) -> Rendering:
        variant = source
        try:
            if job:
                reply = self._sandbox.run(job, definition.fingerprint)
                if reply.failure is None:
                    variant = Variant("full", reply.text, tuple(map(source.file_line, reply.lines)))
                # A plain file can have braces too, in comments, JSON and array literals.
                elif (_SURELY_JINJA if reply.failure.is_syntax else _BRACES).search(
                    without_comments(source.sql)
                ):
                    raise UnreadableError(
                        definition.file, reply.failure.reason, reply.failure.remedy, reply.failure.line
                    )
            return Rendering(
                (
                    replace(
                        variant, sql=fill_holes(variant.sql, definition.file, self._known(definition.file))
                    ),
                )
            )
        except UnreadableError as error:
            line = error.unreadable.line
            return Rendering(unreadable=replace(error.unreadable, line=line and variant.file_line(line)))
