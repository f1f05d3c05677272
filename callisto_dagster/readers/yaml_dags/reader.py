"""Reads the SQL of a YAML DAG's tasks as scripts."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from posixpath import basename
from typing import Any

import yaml
from msgspec.structs import replace

from callisto_dagster.model.code import ChosenDialect, Definition, KnownFile, ReadOptions, Unreadable, Variant
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import last_part, respell
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.sources import Sources
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import Item, Part, UnreadableError, read_text, skim
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sandbox.messages import ScriptJob
from callisto_dagster.readers.scripts.render import has_braces, render_script
from callisto_dagster.readers.unread import kinds
from callisto_dagster.readers.yaml_dags.comparison import unread_differences
from callisto_dagster.readers.yaml_dags.dag import Dag, Leaf, Task, read_dag

_MAY_HOLD_SQL = re.compile(
    r"(?i)\bselect\s|\b(?:insert|merge|copy)\s+(?:into|overwrite)\s|\.sql\b|\bsql\s*:|\b(?:delete\s+from|create\s+\w+\s)"
)
_IS_DAG = re.compile(
    r"(?m)^[ \t-]*+(?:operator|tasks|dag_id|task_id|steps|schedule\w*)\s*:|^kind:\s*(?:Cron)?(?:Workflow|Job)"
)
_DAG_PATH = re.compile(r"(?i)(?:^|[/_.-])(?:dag|flow|workflow|pipeline|job|task)s?[/_.-]")
_CHECKS = re.compile(r"Check\w*Operator|Sensor")
_ENGINES = re.compile(
    r"snowflake|bigquery|postgres|redshift|mysql|databricks|trino|presto|athena|clickhouse|duckdb|oracle|mssql|sqlserver|psql|snowsql|^bq$"
)
_DIALECTS = {
    "mssql": "tsql",
    "sqlserver": "tsql",
    "psql": "postgres",
    "snowsql": "snowflake",
    "bq": "bigquery",
}
_PARAMETER = re.compile(r"\{\{\s*(?:params|vars)\.(\w+)\s*\}\}|\{\{(.*?)\}\}")


@dataclass
class _Dags(Part):
    tree: Tree | None = None
    dags: dict[str, Dag] = field(default_factory=dict)


class YamlDagReader:
    def __init__(self, options: ReadOptions, sandbox: Sandbox, dialects: Dialects) -> None:
        self._options, self._sandbox, self._dialects = options, sandbox, dialects
        self._selection = PathFilter(options.include, options.exclude)
        self._dags: dict[tuple[str, str], Dag | None] = {}  # by path and content id

    def _dag(self, tree: Tree, path: str) -> Dag | None:
        """None if the file is missing or cannot be read."""
        key = path, tree.files.get(path, "")
        if key not in self._dags:
            try:
                self._dags[key] = read_dag(path, read_text(tree, path)) if key[1] else None
            except (UnreadableError, yaml.YAMLError, ValueError, RecursionError):
                self._dags[key] = None
        return self._dags[key]

    def _is_dag(self, tree: Tree, path: str) -> bool:
        is_gusty = path.endswith(".sql") and "dags/" in path
        if (
            not (is_gusty or path.endswith((".yml", ".yaml")))
            or kinds.why_ignored(path)
            or not self._selection(path)
        ):
            return False
        text = skim(tree, path).removeprefix("\ufeff")
        if is_gusty:
            return (
                text.startswith("---")
                and "\noperator:" in text
                and bool((dag := self._dag(tree, path)) and dag.tasks[()].body)
            )
        if not (
            _MAY_HOLD_SQL.search(text) and (_IS_DAG.search(text) or _DAG_PATH.search(path))
        ) or kinds.is_migration(path, text):
            return False
        dag = self._dag(tree, path)
        return dag is not None and any(task.sql or (task.files and task.kind) for task in dag.tasks.values())

    def claims(self, tree: Tree) -> Collection[str]:
        """The DAGs, and the SQL files to which they give parameters or a destination."""
        dags = {
            path: dag for path in tree.files if self._is_dag(tree, path) and (dag := self._dag(tree, path))
        }
        sources = Sources(tree, ())
        return [
            *dags,
            *(file for path, dag in dags.items() for _, file in self._configured_files(sources, path, dag)),
        ]

    def _configured_files(self, sources: Sources, path: str, dag: Dag) -> Iterator[tuple[Task, str]]:
        for task in dag.tasks.values():
            if task.files and (task.destination or dag.parameters(task)):
                found = (sources.find_file(written, path) for written in task.files)
                yield from ((task, file) for file in found if file and self._selection(file))

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        part, sources = _Dags(tree=tree, files=set(paths)), Sources(tree, ())
        part.dags = {
            path: dag for path in paths if self._is_dag(tree, path) and (dag := self._dag(tree, path))
        }
        if part.dags:
            self._dialects.look_at(
                tree, [path for path in tree.files if path.endswith(".sql") and not kinds.why_ignored(path)]
            )
        for path, dag in part.dags.items():
            part.items += [
                self._item(path, dag, task, path, task.script) for task in dag.tasks.values() if task.script
            ]
            for task, file in self._configured_files(sources, path, dag):
                part.items += (
                    [self._item(path, dag, task, file, Variant("full", sources.text(file)))]
                    if file in part.files
                    else []
                )
            part.remainders[path] = _remainder(skim(tree, path), dag)
        if isinstance(base, _Dags) and base.tree:
            for path in sorted(base.dags.keys() | part.dags.keys()):
                if base.tree.files.get(path) != tree.files.get(path):
                    part.problems += self._differences(path, base.tree, tree)
        return part

    def _differences(self, path: str, base: Tree, head: Tree) -> list[Unreadable]:
        before, after = self._dag(base, path), self._dag(head, path)
        if (before is None and path in base.files) or (after is None and path in head.files):
            return [
                Unreadable(
                    path, "the YAML cannot be read on both sides", "Fix the file, or review it yourself."
                )
            ]
        return list(islice(unread_differences(path, before, after), 3))

    def _item(self, path: str, dag: Dag, task: Task, file: str, source: Variant) -> Item:
        """`path` is the DAG's, and `file` that which holds the SQL."""
        options, chosen = self._options, self._dialect(file, task, source)
        known, dialect = options.known_files.get(file, KnownFile()), chosen.dialect
        given = _nested(dag.parameters(task)) | dict(options.variables)
        name = re.sub(r"\W", "_", task.path[-1] if task.path else basename(path).partition(".")[0])
        defaults = (
            (task.value("database") or options.default_db, known.default_db),
            (task.value("schema") or options.default_schema, known.default_schema),
        )
        database, schema = (
            respell(_filled(written, given), dialect) if written else other for written, other in defaults
        )
        destination = (
            _filled(".".join(leaf.text for leaf in task.destination), given)
            .replace(":", ".")
            .partition("$")[0]
        )
        parts = [*filter(None, (database, schema))][: max(2 - destination.count("."), 0)] if schema else []
        target = (
            ".".join([*parts, respell(destination, dialect)])
            if destination
            else known.target or (name if task.body else None)
        )
        job = None
        if has_braces(source.sql):
            variables = {"vars": given} if "kestra" in task.kind else given
            job = ScriptJob(
                text=source.sql,
                variables=variables,
                env=dict(options.env),
                fixed_variables=frozenset(options.variables),
            )
        is_check = _CHECKS.search(task.kind) is not None
        definition = Definition(
            id=f"{path}::{'/'.join(task.path)}::{file}",
            kind="test" if is_check else "script",
            name=last_part(target) if target else name,
            file=file,
            line=source.file_line(1),
            fingerprint=repr_digest(source.sql, job, target, database, schema, dialect),
            dialect=dialect,
            dialect_source=chosen.source,
            target=None if is_check else target,
            default_db=database,
            default_schema=schema,
        )
        known = replace(known, target=None)
        return Item(
            definition,
            lambda _: render_script(self._sandbox, definition, source, job, known),
            f"{source.sql} {given if job else ''}",
        )

    def _dialect(self, file: str, task: Task, source: Variant) -> ChosenDialect:
        """The engine that the task's operator, connection or command names."""
        telling = (
            leaf.text if leaf.key in ("operator", "type", "command", "url") else leaf.key
            for leaf in task.leaves
        )
        named = [found[0] for text in telling if (found := _ENGINES.search(text.lower()))]
        if named and not self._options.dialect:
            return ChosenDialect(_DIALECTS.get(named[0], named[0]), "profile")
        return self._dialects.of_embedded(file, [source.sql])


def _nested(parameters: list[Leaf]) -> dict[str, Any]:
    """The values as mappings and lists again."""
    found: dict[str, Any] = {}
    for leaf in parameters:
        inner = found
        for part in leaf.path[:-1]:
            inner = inner[part] = inner[part] if isinstance(inner.get(part), dict) else {}
        kind = leaf.node.tag.rpartition(":")[2]
        is_small = kind == "int" and leaf.text.isdigit() and len(leaf.text) < 18
        inner[leaf.path[-1]] = (
            leaf.text.lower() in ("true", "yes", "on")
            if kind == "bool"
            else int(leaf.text)
            if is_small
            else leaf.text
        )
    return {name: _with_lists(value) for name, value in found.items()}


def _with_lists(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    inner = {name: _with_lists(item) for name, item in value.items()}
    return list(inner.values()) if list(inner) == list(map(str, range(len(inner)))) else inner


def _filled(name: str, given: dict[str, Any]) -> str:
    """A table's name with its parameters. One with no value is written as in a script."""

    def value(found: re.Match[str]) -> str:
        unknown = "_".join(re.findall(r"\w+", found[0]))
        return str(given.get(found[1] or "", f"__{unknown}__"))

    return _PARAMETER.sub(value, name).strip("`")


def _remainder(text: str, dag: Dag) -> str:
    """The file without what is read, to be searched for the names of tables."""
    read = [
        leaf
        for task in dag.tasks.values()
        if task.script or task.files
        for leaf in (*task.sql, *task.destination, *dag.parameters(task))
    ]
    blank = {line for leaf in read for line in leaf.lines}
    lines = text.split("\n")
    body = dag.tasks[()].body
    return "\n".join(
        "" if number in blank else line
        for number, line in enumerate(lines[: body.file_line(1) - 1 if body else None], 1)
    )
