"""Accounts for the differences between two versions of a DAG that are in no SQL."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.part import REVIEW_OR_EXCLUDE, WORD
from callisto_dagster.readers.unread.settings import is_harmless
from callisto_dagster.readers.unread.signs import data_tool, sql_in
from callisto_dagster.readers.yaml_dags.dag import Dag, Leaf, Path, Task

_ONLY_RUNS_IT = re.compile(
    r"retry\w*|timeout|(?:dagrun|execution)_timeout\w*|activeDeadlineSeconds|concurrency|max_active_\w+|queue"
    r"|on_\w+_callback\w*|logLevel|annotations|resources|default_view|orientation|warehouse|ttlStrategy"
)
_WAITS_FOR = frozenset({"dependencies", "depends_on", "depends", "upstream", "dependsOn"})
_CONNECTS = re.compile(r"\w*conn(?:ection)?(?:_id)?|url|account|host|project_?[iI]d|location|role|image")
# A task that comes or goes does nothing but run its SQL, if these are all its keys.
_OF_A_SQL_TASK = re.compile(
    r"operator|type|id|name|task_id|task_group\w*|template|username|password|user|autocommit|split_statements"
    r"|trigger_rule|fetch\w*|store|database|schema|use_?[lL]egacy_?[sS]ql|(?:write|create)_?[dD]isposition"
    rf"|sql|query|file|sql_file|path|{_CONNECTS.pattern}"
)
_DOES_NOTHING = re.compile(r".*(?:Empty|Dummy)Operator|io\.kestra\..*\.(?:Log|Schedule|Sequential|Parallel)")
_OPTION = re.compile(r"[\w./=:$-]*")


@dataclass
class DagVersion:
    dag: Dag  # it has no task if this side lacks the file
    with_sql: set[Task]  # the tasks whose SQL is read

    @cached_property
    def values(self) -> dict[Path, tuple[Task, Leaf]]:
        """Those that may shape data and that go into no SQL."""
        found = {}
        for task, leaf in self.dag.leaves:
            is_read = id(leaf.node) in self._in_sql and (task in self.with_sql or not task.kind)
            keys = leaf.path[len(task.path) :]
            only_runs_it = any(key in _WAITS_FOR or _ONLY_RUNS_IT.fullmatch(key) for key in keys)
            if not (is_read or only_runs_it or is_harmless(leaf.path, leaf.text)):
                found[leaf.path] = task, leaf
        return found

    @cached_property
    def _in_sql(self) -> set[int]:
        """The ids of the nodes that only SQL uses: destinations, and parameters that nothing else can see."""
        templated = {
            word for _, leaf in self.dag.leaves if "{" in leaf.text for word in WORD.findall(leaf.text)
        }
        others = (task for task in self.dag.tasks.values() if task not in self.with_sql)
        # Airflow hands a DAG's `params` to the code of every task.
        has_code = any(
            task.value("operator", "decorator") and not _DOES_NOTHING.fullmatch(task.kind) for task in others
        )
        found: list[Leaf] = []
        for task in self.with_sql:
            own = {id(leaf.node) for leaf in task.leaves}
            parameters = (one for one in self.dag.parameters(task) if one.path[0] not in templated)
            found += [*task.destination, *(one for one in parameters if id(one.node) in own or not has_code)]
        return {id(leaf.node) for leaf in found}

    @cached_property
    def waits(self) -> dict[str, set[str]]:
        """By the name of each task, those that it says it waits for."""
        found = defaultdict(set)
        for task, leaf in self.dag.leaves:
            if not _WAITS_FOR.isdisjoint(leaf.path[len(task.path) :]):
                found[task.name].update(re.findall(r"[\w-]+", leaf.text))
        return dict(found)

    def connections_apart_from(self, other: "DagVersion") -> set[str]:
        tasks = (task for path, task in self.dag.tasks.items() if path not in other.dag.tasks)
        return {leaf.text for task in tasks for leaf in task.leaves if _CONNECTS.fullmatch(leaf.key)}


def unread_differences(path: str, before: DagVersion, after: DagVersion) -> Iterator[Unreadable]:
    for what, line in _differences(before, after):
        yield Unreadable(path, f"it is a DAG, and {what} cannot be followed", REVIEW_OR_EXCLUDE, line)


def _differences(before: DagVersion, after: DagVersion) -> Iterator[tuple[str, int | None]]:
    old, new = before.values, after.values
    for key, (task, leaf) in (old | new).items():
        if key in old and key in new and old[key][1].text == leaf.text:
            continue
        own, other, line = (after, before, leaf.lines[0]) if key in new else (before, after, None)
        if task.path in other.dag.tasks:
            yield f"the change to {code(leaf.key)}", line
        # A SQL file is read whether or not a task runs it, so the loss of its task shows nowhere else.
        elif (task.files and own is before) or not _adds_nothing(task, leaf, own):
            yield f"the task {code(task.name)}" if task.name else code(leaf.key), line
    for path in sorted(before.dag.tasks.keys() & after.dag.tasks.keys()):
        was, now = ({leaf.key for leaf in side.dag.tasks[path].sql} for side in (before, after))
        if was and now and was != now:
            yield f"the move of its SQL to {code(min(now - was or now))}", None
    gone, come = before.connections_apart_from(after), after.connections_apart_from(before)
    if gone and come and gone != come:
        yield "the change to where its tasks connect", None
    yield from ((what, None) for what in _order_changes(before, after))


def _adds_nothing(task: Task, leaf: Leaf, side: DagVersion) -> bool:
    """Whether a value of a new or deleted task adds nothing to what its SQL says."""
    is_the_file = not (task.path or task.kind)
    if any(sql_in(leaf.text)):
        return False
    if task not in side.with_sql:
        is_idle = is_the_file or _DOES_NOTHING.fullmatch(task.kind) is not None
        only_names_a_template = bool(task.value("template")) and leaf.key in ("name", "template")
        return only_names_a_template or (is_idle and not data_tool(leaf.text))
    if leaf.key in ("command", "args"):
        return _OPTION.fullmatch(leaf.text) is not None
    return is_the_file or "env" in leaf.path or _OF_A_SQL_TASK.fullmatch(leaf.key) is not None


def _order_changes(before: DagVersion, after: DagVersion) -> Iterator[str]:
    kept = {task.name for path, task in before.dag.tasks.items() if path in after.dag.tasks}
    deleted = {task.name for task in before.dag.tasks.values()} - kept
    for name in sorted(kept & before.waits.keys()):
        # To wait for a task that waits for another is to wait for that too.
        awaited = set(reachable([name], lambda one: after.waits.get(one, ())))
        if lost := before.waits[name] - deleted - awaited:
            yield f"a task that no longer waits for {code(min(lost))}"
    # Where no task names another, a list runs from top to bottom.
    old, new = (
        [path for path, task in side.dag.tasks.items() if task.is_in_list and task.name in kept]
        for side in (before, after)
    )
    if old != new and not after.waits:
        yield "the new order of its tasks"
