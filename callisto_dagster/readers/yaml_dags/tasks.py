"""Turns a task of a YAML DAG into a script: its SQL, its parameters, its dialect and its destination."""

import re
from dataclasses import dataclass
from functools import cached_property
from posixpath import basename
from typing import Any

from msgspec.structs import replace

from callisto_dagster.model.code import ChosenDialect, Definition, KnownFile, ReadOptions, Variant
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import last_part, name_parts, respell
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import WORD, Item
from callisto_dagster.readers.projects import unknown_setting
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sandbox.messages import HOLE, HOLE_END, HOLE_START, ScriptJob
from callisto_dagster.readers.scripts.render import has_braces, render_script
from callisto_dagster.readers.sql_text import created_names
from callisto_dagster.readers.yaml_dags.dag import Dag, Leaf, Task

_CHECKS = re.compile(r"Check\w*Operator|Sensor")
_ENGINES = re.compile(
    r"snowflake|bigquery|postgres|redshift|mysql|databricks|trino|presto|athena|clickhouse|duckdb|oracle"
    r"|mssql|sqlserver|psql|snowsql|^bq$"
)
_DIALECTS = {
    "mssql": "tsql",
    "sqlserver": "tsql",
    "psql": "postgres",
    "snowsql": "snowflake",
    "bq": "bigquery",
}
_EXPRESSION = re.compile(
    r"\{\{\s*+(?:(?:render\(\s*+)?(?:params|vars)\.(\w++)\s*+\)?\s*+(?=\}\})|([^{}]*+))\}\}"
)
_MOST_NESTED_VARIABLES, _LONGEST_VARIABLE = 2, 1_000


@dataclass
class TaskScript:
    dag_file: str
    dag: Dag
    task: Task
    file: str  # that holds the SQL
    source: Variant
    options: ReadOptions

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        return _nested(self.dag.parameters(self.task)) | dict(self.options.variables)

    def item(self, sandbox: Sandbox, dialects: Dialects) -> Item:
        task, options, chosen = self.task, self.options, self._dialect(dialects)
        known = options.known_files.get(self.file, KnownFile())
        database = self._name(task.value("database") or options.default_db, chosen) or known.default_db
        schema = self._name(task.value("schema") or options.default_schema, chosen) or known.default_schema
        destination = self._name(".".join(leaf.text for leaf in task.destination), chosen)
        if destination and schema:
            destination = ".".join(
                filter(None, [*[database, schema][: max(3 - len(name_parts(destination)), 0)], destination])
            )
        is_own_file, is_check = self.file.endswith(".sql"), _CHECKS.search(task.kind) is not None
        name = re.sub(
            r"\W",
            "_",
            task.path[-1] if task.path and not is_own_file else basename(self.file).partition(".")[0],
        )
        target = destination or known.target or (name.lower() if is_own_file else None)
        source, job = self._template()
        # Only a bare SELECT fills its destination, so elsewhere that key means something else.
        is_unused = destination and (is_check or created_names(source.sql))
        definition = Definition(
            id=f"{self.dag_file}::{'/'.join(task.path)}::{self.file}",
            kind="test" if is_check else "script",
            name=last_part(target or name),
            file=self.file,
            line=source.file_line(1),
            fingerprint=repr_digest(source.sql, job, target, database, schema, chosen.dialect),
            dialect=chosen.dialect,
            dialect_source=chosen.source,
            target=None if is_check else target,
            default_db=database,
            default_schema=schema,
            skipped=(unknown_setting(task.destination[-1].key, destination),) if is_unused else (),
        )
        text = f"{source.sql} {job.variables}" if job else source.sql
        return Item(
            definition,
            lambda _: render_script(sandbox, definition, source, job, replace(known, target=None)),
            text,
        )

    def _template(self) -> tuple[Variant, ScriptJob | None]:
        """Kestra's and Argo's expressions are not Jinja, so they are filled in here or left as holes."""
        source, options = self.source, self.options
        if self.task.kind.startswith("io.kestra") or self.task.is_container:
            source = replace(source, sql=self._filled(source.sql))
        if not has_braces(source.sql):
            return source, None
        variables = {"vars": self._parameters} if self.task.kind.startswith("io.kestra") else self._parameters
        fixed = frozenset(options.variables)
        return source, ScriptJob(
            text=source.sql, variables=variables, env=dict(options.env), fixed_variables=fixed
        )

    def _filled(self, text: str, depth: int = 0) -> str:
        def value(found: re.Match[str]) -> str:
            given = str(self._parameters.get(found[1], "")) if depth < _MOST_NESTED_VARIABLES else ""
            if given and len(given) <= _LONGEST_VARIABLE:
                return self._filled(" ".join(given.splitlines()), depth + 1)
            name = " ".join((found[1] or found[2]).split())
            return HOLE_START + name + HOLE_END + "\n" * found[0].count("\n")

        return _EXPRESSION.sub(value, text)

    def _name(self, written: str | None, chosen: ChosenDialect) -> str | None:
        """A name with its parameters. One with no value is written as in a script."""
        text = HOLE.sub(lambda hole: f"__{'_'.join(WORD.findall(hole[1]))}__", self._filled(written or ""))
        # BigQuery also writes `project:dataset.table$partition`.
        return respell(text.strip("`").replace(":", ".").partition("$")[0], chosen.dialect) or None

    def _dialect(self, dialects: Dialects) -> ChosenDialect:
        """The engine that the task's operator, connection or command names."""
        for leaf in () if self.options.dialect else self.task.leaves:
            text = leaf.text if leaf.key in ("operator", "type", "command", "url") else leaf.key
            if found := _ENGINES.search(text.lower()):
                return ChosenDialect(_DIALECTS.get(found[0], found[0]), "profile")
        return dialects.of_embedded(self.file, [self.source.sql])


def _nested(parameters: list[Leaf]) -> dict[str, Any]:
    """The values as mappings and lists again."""
    found: dict[str, Any] = {}
    for leaf in parameters:
        inner = found
        for part in leaf.path[:-1]:
            if not isinstance(inner.get(part), dict):
                inner[part] = {}
            inner = inner[part]
        inner[leaf.path[-1]] = _typed(leaf)
    return {name: _with_lists(value) for name, value in found.items()}


def _typed(leaf: Leaf) -> object:
    kind = leaf.node.tag.rpartition(":")[2]
    if kind == "bool":
        return leaf.text.lower() in ("true", "yes", "on")
    return int(leaf.text) if kind == "int" and leaf.text.isdigit() and len(leaf.text) < 18 else leaf.text


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    inner = {name: _with_lists(item) for name, item in value.items()}
    return list(inner.values()) if list(inner) == list(map(str, range(len(inner)))) else inner
