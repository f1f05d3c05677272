"""Finds a tree's YAML DAGs, and the SQL files that their tasks run."""

import re
from collections.abc import Callable, Collection, Container, Iterator
from dataclasses import dataclass, field
from itertools import islice

import yaml

from callisto_dagster.model.cache import cache_key
from callisto_dagster.model.code import ReadOptions, Unreadable, Variant
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import Item, Part, UnreadableError, read_text, skim
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.unread import kinds
from callisto_dagster.readers.yaml_dags.comparison import DagVersion, unread_differences
from callisto_dagster.readers.yaml_dags.dag import Dag, Task, read_dag
from callisto_dagster.readers.yaml_dags.tasks import TaskScript

_MAY_HOLD_SQL = re.compile(
    r"(?i)\bselect\s|\b(?:insert|merge|copy)\s+(?:into|overwrite)\s|\.sql\b|\bsql\s*:"
    r"|\bdelete\s+from\s|\bcreate\s+\w+\s"
)
_IS_DAG = re.compile(
    r"(?m)^[ \t-]*+(?:operator|tasks|dag_id|task_id|steps|schedule\w*)\s*:|^kind:\s*(?:Cron)?(?:Workflow|Job)"
)
_CUES = ("operator", "task", "dag_id", "steps", "schedule", "kind:")  # far quicker to look for
_DAG_PATH = re.compile(r"(?:^|[/_.-])(?:dag|flow|workflow|pipeline|job|task)s?[/_.-]")
_YAML = (".yml", ".yaml")
_MOST_REPORTED = 3  # differences in one file


@dataclass
class _Dags(Part):
    sources: PythonSources | None = None
    dags: dict[str, Dag] = field(default_factory=dict)


class YamlDagReader:
    def __init__(
        self,
        options: ReadOptions,
        sandbox: Sandbox,
        dialects: Dialects,
        taken_in: Callable[[Tree], Container[str]],
    ) -> None:
        """`taken_in` gives the paths that the readers before it own."""
        self._taken_in = taken_in
        self._options, self._sandbox, self._dialects = options, sandbox, dialects
        self._selection = PathFilter(options.include, options.exclude)
        self._parsed: dict[tuple[str, str], Dag | None] = {}  # by path and content id
        self._items: dict[tuple[Task, str, str], Item] = {}  # by task, and the path and id of its SQL

    def _parse(self, tree: Tree, path: str) -> Dag | None:
        """None if the file is missing or cannot be read."""
        key = path, tree.files.get(path, "")
        if key not in self._parsed:
            try:
                self._parsed[key] = read_dag(path, read_text(tree, path)) if key[1] else None
            except (UnreadableError, yaml.YAMLError, ValueError, RecursionError):
                self._parsed[key] = None
        return self._parsed[key]

    def _dags(self, tree: Tree, paths: Collection[str]) -> dict[str, Dag]:
        fitting = (one for one in paths if one.endswith(_YAML) or (one.endswith(".sql") and "dags/" in one))
        return {
            path: dag for path in fitting if self._runs_sql(tree, path) and (dag := self._parse(tree, path))
        }

    def _runs_sql(self, tree: Tree, path: str) -> bool:
        if kinds.why_ignored(path) or not self._selection(path):
            return False
        key = cache_key("is a DAG with SQL", path, tree.files[path])
        return self._options.cache.remember(key, bool, lambda: self._is_dag_with_sql(tree, path))

    def _is_dag_with_sql(self, tree: Tree, path: str) -> bool:
        text = skim(tree, path).removeprefix("\ufeff")
        if path.endswith(".sql"):
            may_be = text.startswith("---") and "\noperator:" in text
        else:
            is_dag = _DAG_PATH.search(path.lower()) or (
                any(map(text.__contains__, _CUES)) and _IS_DAG.search(text)
            )
            may_be = bool(is_dag and _MAY_HOLD_SQL.search(text)) and not kinds.is_migration(path, text)
        dag = self._parse(tree, path) if may_be else None
        return dag is not None and any(
            task.script or (task.files and task.kind) for task in dag.tasks.values()
        )

    def claims(self, tree: Tree) -> Collection[str]:
        """The DAGs, and the SQL files to which they give parameters or a destination."""
        taken, sources = self._taken_in(tree), PythonSources(tree)
        dags = self._dags(tree, [path for path in tree.files if path not in taken])
        return [
            *dags,
            *(file for path, dag in dags.items() for _, file in self._configured(sources, path, dag)),
        ]

    def _configured(self, sources: PythonSources, path: str, dag: Dag) -> Iterator[tuple[Task, str]]:
        for task in dag.tasks.values():
            if task.files and (task.destination or dag.parameters(task)):
                found = (sources.find_file(written, path) for written in task.files)
                yield from ((task, file) for file in found if file and self._selection(file))

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        sources = PythonSources(tree)
        part = _Dags(files=set(paths), sources=sources, dags=self._dags(tree, paths))
        if part.dags:
            self._dialects.look_at(
                tree, [one for one in tree.files if one.endswith(".sql") and not kinds.why_ignored(one)]
            )
        for path, dag in part.dags.items():
            scripts = [(task, path, task.script) for task in dag.tasks.values() if task.script]
            files = (pair for pair in self._configured(sources, path, dag) if pair[1] in part.files)
            scripts += [(task, file, Variant("full", sources.text(file))) for task, file in files]
            for task, file, source in scripts:
                if (key := (task, file, tree.files[file])) not in self._items:
                    script = TaskScript(path, dag, task, file, source, self._options)
                    self._items[key] = script.item(self._sandbox, self._dialects)
                part.items.append(self._items[key])
            part.remainders[path] = _remainder(sources.text(path), dag)
        if isinstance(base, _Dags) and base.sources:
            for path in sorted(base.dags.keys() | part.dags.keys()):
                if base.sources.tree.files.get(path) != tree.files.get(path):
                    part.problems += self._differences(path, base.sources, sources)
        return part

    def _differences(self, path: str, *sides: PythonSources) -> list[Unreadable]:
        found = []
        for sources in sides:
            dag = self._parse(sources.tree, path)
            if dag is None and path in sources.tree.files:
                return [
                    Unreadable(
                        path, "the YAML cannot be read on both sides", "Fix it, or review it yourself."
                    )
                ]
            tasks = dag.tasks if dag else {}
            with_sql = [
                one
                for one in tasks.values()
                if one.script or any(sources.find_file(file, path) for file in one.files)
            ]
            found.append(DagVersion(dag or Dag({}), set(with_sql)))
        return list(islice(unread_differences(path, *found), _MOST_REPORTED))


def _remainder(text: str, dag: Dag) -> str:
    """The file without its SQL tasks, to be searched for the names of tables."""
    blank: set[int] = set()
    with_sql = [task for task in dag.tasks.values() if task.script or task.files]
    for task in with_sql:
        read = (*task.sql, *(task.leaves if task.kind else ()), *dag.parameters(task))
        blank.update(*(leaf.lines for leaf in read), task.body.lines if task.body else ())
    # A task is often named after its table.
    names = {f"{task.name}:" for task in with_sql}
    lines = enumerate(text.split("\n"), 1)
    return "\n".join("" if number in blank or line.strip() in names else line for number, line in lines)
