"""A DAG's YAML as its tasks, their SQL, and every other value with its place."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import yaml

from callisto_dagster.model.code import Variant
from callisto_dagster.readers.lines import at_line, concatenated, from_line
from callisto_dagster.readers.sql_text import without_comments
from callisto_dagster.readers.unread.signs import sql_in
from callisto_dagster.readers.yaml_file import compose_documents

Path = tuple[str, ...]

_NAMES = ("task_id", "id", "name")
_WHAT_IT_RUNS = ("operator", "decorator", "container", "script", "template")
_STATEMENT = re.compile(
    r"(?i)\s*+(?:\{%.*?%\}\s*+|\(\s*+)*+(?:select|with|insert|update|delete|merge|create|alter|drop|truncate|copy|call"
    r"|begin|declare|use|set|grant|revoke|refresh)\s"
)
_SQL_KEY = re.compile(r"(?i)(?:\w+_)?(?:sql|query|queries|statements?|bql)")
# Tasks whose queries may only look like SQL.
_OTHER_LANGUAGE = re.compile(
    r"(?i)io\.kestra\.(?!.*(?:jdbc|bigquery|athena|databricks|snowflake))"
    r"|.*(?:salesforce|cassandra|neo4j|ads)\w*operator"
)
_PROSE_KEY = re.compile(r"(?i)description|doc\w*|comment|notes?|summary|message|title|label")
_FILE = re.compile(
    r"""(?:\{%-?\s*include\s*|\{\{\s*read\()?['"]?([\w./-]+\.sql)['"]?(?:\s*-?%\}|\)\s*\}\})?"""
)
_DESTINATION = re.compile(
    r"(?i)(?:destination|dest|dst|target|output)(?:_?(?:project_)?(?:dataset_)?table(?:_name)?)?"
)
_DESTINATION_PARTS = (
    ("projectId", "project_id", "database"),
    ("datasetId", "dataset_id", "schema"),
    ("tableId", "table_id", "table", "name"),
)
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?\n)---[ \t]*\n", re.DOTALL)


class Leaf(NamedTuple):
    """One value. In its path an item of a list goes by its name, if it has one."""

    path: Path
    node: yaml.ScalarNode

    @property
    def text(self) -> str:
        return str(self.node.value)

    @property
    def key(self) -> str:
        return next((part for part in reversed(self.path) if not part.isdigit()), "")

    @property
    def lines(self) -> range:
        start, end = self.node.start_mark, self.node.end_mark
        return range(start.line + 1, end.line + 1 + (end.column > 0))


@dataclass(eq=False)
class Task:
    path: Path
    is_in_list: bool = False
    leaves: list[Leaf] = field(default_factory=list)  # but for those of the tasks inside it
    sql: list[Leaf] = field(default_factory=list)
    body: Variant | None = None  # the SQL below the YAML of a gusty file

    def value(self, *keys: str) -> str:
        paths = [(*self.path, key) for key in keys]
        return next((leaf.text for leaf in self.leaves if leaf.path in paths), "")

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else ""

    @property
    def is_container(self) -> bool:
        return any(leaf.key == "image" for leaf in self.leaves) and not self.kind

    @property
    def kind(self) -> str:
        return self.value("operator", "type")

    @cached_property
    def script(self) -> Variant | None:
        pieces = [
            from_line(one.text, one.lines[0] + 1)
            if one.node.style == "|"
            else at_line(one.text, one.lines[0])
            for one in self.sql
        ]
        return concatenated(pieces, separator="\n;\n") if pieces else self.body

    @cached_property
    def files(self) -> list[str]:
        """The SQL files that it names."""
        return [found[1] for leaf in self.leaves if (found := _FILE.fullmatch(leaf.text.strip()))]

    @cached_property
    def destination(self) -> list[Leaf]:
        """The parts of the name of the table that takes the result of its query."""
        found = [
            leaf for leaf in self.leaves if any(map(_DESTINATION.fullmatch, leaf.path[len(self.path) :][-2:]))
        ]
        parts = [leaf for keys in _DESTINATION_PARTS for leaf in found if leaf.key in keys]
        return (
            parts
            or [leaf for leaf in found if _DESTINATION.fullmatch(leaf.path[-1]) and "/" not in leaf.text][:1]
        )


@dataclass
class Dag:
    """The first task stands for the file itself."""

    tasks: dict[Path, Task]

    @property
    def leaves(self) -> Iterator[tuple[Task, Leaf]]:
        return ((task, leaf) for task in self.tasks.values() for leaf in task.leaves)

    def parameters(self, task: Task) -> list[Leaf]:
        """Airflow's `params` and Kestra's `variables` that the task can see, the nearest last."""
        return [
            leaf for end in range(len(task.path) + 1) for leaf in self._parameters.get(task.path[:end], ())
        ]

    @cached_property
    def _parameters(self) -> dict[Path, list[Leaf]]:
        """By the place that they apply to. Each one's path starts at its own name."""
        found = defaultdict(list)
        for _, leaf in self.leaves:
            at = next((at for at, part in enumerate(leaf.path[:-1]) if part in ("params", "variables")), None)
            if at is not None:
                scope = tuple(part for part in leaf.path[:at] if part != "default_args")
                found[scope].append(leaf._replace(path=leaf.path[at + 1 :]))
        return found


def read_dag(path: str, text: str) -> Dag:
    """Raises ValueError, RecursionError and YAML's own errors."""
    front = _FRONT_MATTER.match(text) if path.endswith(".sql") else None
    dag = Dag({(): Task(())})
    documents = compose_documents(f"\n{front[1]}" if front else "" if path.endswith(".sql") else text)
    for number, document in enumerate(documents):
        _collect(dag, dag.tasks[()], document, (str(number),) if number else (), is_in_list=False)
    if front:
        dag.tasks[()].body = from_line(text[front.end() :], front[0].count("\n") + 1)
    return dag


def _pairs(node: yaml.MappingNode) -> dict[str, yaml.Node]:
    merged: dict[str, yaml.Node] = {}
    for value in (value for key, value in node.value if key.value == "<<"):
        for other in reversed(value.value) if isinstance(value, yaml.SequenceNode) else [value]:
            merged |= _pairs(other) if isinstance(other, yaml.MappingNode) else {}
    return merged | {str(key.value): value for key, value in node.value if key.value != "<<"}


def _name(node: yaml.Node) -> str | None:
    pairs = _pairs(node) if isinstance(node, yaml.MappingNode) else {}
    return next((pairs[key].value for key in _NAMES if isinstance(pairs.get(key), yaml.ScalarNode)), None)


def _is_task(pairs: dict[str, yaml.Node], outer: Task) -> bool:
    if any(key in pairs for key in _WHAT_IT_RUNS) or ("type" in pairs and "id" in pairs):
        return True
    is_inside_one = bool(outer.path) or bool(outer.kind)
    return not is_inside_one and any(
        _SQL_KEY.fullmatch(key) and not isinstance(one, yaml.MappingNode) for key, one in pairs.items()
    )


def _collect(dag: Dag, task: Task, node: yaml.Node, path: Path, *, is_in_list: bool) -> None:
    if isinstance(node, yaml.MappingNode):
        pairs = _pairs(node)
        if path and _is_task(pairs, task):
            task = dag.tasks[path] = Task(path, is_in_list)
        # These go first, as they say what the task is.
        for key, value in sorted(pairs.items(), key=lambda pair: pair[0] not in ("operator", "type")):
            _collect(dag, task, value, (*path, key), is_in_list=False)
    elif isinstance(node, yaml.SequenceNode):
        names = [_name(item) for item in node.value]
        is_named = len(set(names)) == len(names)
        for at, (name, item) in enumerate(zip(names, node.value, strict=True)):
            _collect(dag, task, item, (*path, name if name and is_named else str(at)), is_in_list=True)
    elif isinstance(node, yaml.ScalarNode):
        leaf = Leaf(path, node)
        (task.sql if _is_sql(leaf) and not _OTHER_LANGUAGE.match(task.kind) else task.leaves).append(leaf)


def _is_sql(leaf: Leaf) -> bool:
    if _PROSE_KEY.fullmatch(leaf.key) or not _STATEMENT.match(text := without_comments(leaf.text)):
        return False
    # A shell script may start with `set`, and hold SQL further down.
    is_shell = text.lstrip().startswith("set -")
    return _SQL_KEY.fullmatch(leaf.key) is not None or (any(sql_in(text)) and not is_shell)
