"""Accounts for the differences between two versions of a DAG that are in no SQL."""

import re
from collections.abc import Iterator

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.unread.settings import is_harmless
from callisto_dagster.readers.unread.signs import data_tool, sql_in
from callisto_dagster.readers.yaml_dags.dag import Dag, Leaf, Path, Task

_REMEDY = "Review it yourself, or name it under `exclude` if it shapes no data."
_ONLY_RUNS_IT = re.compile(
    r"retry\w*|timeout|dagrun_timeout\w*|execution_timeout\w*|activeDeadlineSeconds|concurrency|max_active_\w+|queue"
    r"|on_\w+_callback\w*|logLevel|annotations|resources|default_view|orientation|warehouse|ttlStrategy"
)
_WAITS_FOR = ("dependencies", "depends_on", "depends", "upstream", "dependsOn")
_CONNECTS = re.compile(r"\w*conn(?:ection)?(?:_id)?|url|account|host|project_?[iI]d|location|role|image")
# A task that comes or goes does nothing but run its SQL, if these are all its keys.
_OF_A_SQL_TASK = re.compile(
    r"operator|type|id|name|task_id|task_group\w*|template|username|password|user|env|envFrom|command|args|autocommit"
    r"|split_statements|trigger_rule|fetch\w*|store|database|schema|use_?[lL]egacy_?[sS]ql|(?:write|create)_?[dD]isposition"
    r"|sql|query|file|sql_file|path"
)
_DOES_NOTHING = re.compile(r".*(?:Empty|Dummy)Operator|io\.kestra\..*\.(?:Log|Schedule|Sequential|Parallel)")
_OPTION = re.compile(r"[\w./=:$-]*")

_Values = dict[Path, tuple[Task, Leaf]]


def unread_differences(path: str, before: Dag | None, after: Dag | None) -> Iterator[Unreadable]:
    """A side that lacks the file is None."""
    sides = [dag or Dag({}) for dag in (before, after)]
    old, new = map(_values, sides)
    for key in (
        key for key in new | old if key not in old or key not in new or old[key][1].text != new[key][1].text
    ):
        task, leaf = new.get(key) or old[key]
        is_whole = task.path not in sides[0 if key in new else 1].tasks
        if not (is_whole and _comes_and_goes_freely(task, leaf, is_new=key in new)):
            what = (
                f"the task {code(task.path[-1])}"
                if is_whole and task.path
                else f"the change to {code(leaf.key)}"
            )
            yield _unread(path, what, leaf.lines[0] if key in new else None)
    yield from _order_changes(path, *sides)
    gone, come = (
        [task for key, task in own.tasks.items() if key not in other.tasks]
        for own, other in (sides, sides[::-1])
    )
    connections = [
        {leaf.text for task in tasks for leaf in task.leaves if _CONNECTS.fullmatch(leaf.key)}
        for tasks in (gone, come)
    ]
    if all(connections) and connections[0] != connections[1]:
        yield _unread(path, "the change to where its tasks connect", None)


def _unread(path: str, what: str, line: int | None) -> Unreadable:
    return Unreadable(path, f"it is a DAG, and {what} cannot be followed", _REMEDY, line)


def _values(dag: Dag) -> _Values:
    """The values that may shape data and that go into no SQL."""
    with_sql = [task for task in dag.tasks.values() if task.script or task.files]
    named = {word for _, leaf in dag.leaves if "{" in leaf.text for word in WORD.findall(leaf.text)}
    has_code = any(
        task.kind and task not in with_sql and not _DOES_NOTHING.fullmatch(task.kind)
        for task in dag.tasks.values()
    )
    modelled = {id(leaf.node) for task in with_sql for leaf in task.destination}
    for task in with_sql:
        own = {id(leaf.node) for leaf in task.leaves}
        parameters = (one for one in dag.parameters(task) if one.path[0] not in named)
        modelled |= {
            id(one.node) for one in parameters if id(one.node) in own or not has_code or "kestra" in task.kind
        }
    return {
        leaf.path: (task, leaf)
        for task, leaf in dag.leaves
        if not (id(leaf.node) in modelled and (task in with_sql or not task.kind))
        and not (
            is_harmless(leaf.path, leaf.text)
            or any(
                part in _WAITS_FOR or _ONLY_RUNS_IT.fullmatch(part) for part in leaf.path[len(task.path) :]
            )
        )
    }


def _comes_and_goes_freely(task: Task, leaf: Leaf, *, is_new: bool) -> bool:
    """Whether this value adds nothing to what the SQL of a new or deleted task says."""
    if any(sql_in(leaf.text)) or (task.files and not is_new):  # a file is read whether or not a task runs it
        return False
    if not (task.script or task.files):
        is_idle = _DOES_NOTHING.fullmatch(task.kind) or not (task.kind or task.path)
        return bool(is_idle and not data_tool(leaf.text)) or (
            bool(task.value("template")) and leaf.key in ("name", "template")
        )
    if leaf.key in ("command", "args"):
        return _OPTION.fullmatch(leaf.text) is not None
    inner = leaf.path[len(task.path) :]
    return (
        not (task.path or task.kind)
        or "env" in inner
        or bool(_OF_A_SQL_TASK.fullmatch(leaf.key) or _CONNECTS.fullmatch(leaf.key))
    )


def _order_changes(path: str, before: Dag, after: Dag) -> Iterator[Unreadable]:
    kept = {key[-1] for key in before.tasks if key and key in after.tasks}
    all_names = {key[-1] for key in before.tasks if key}

    def waits(dag: Dag) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for task, leaf in dag.leaves:
            if any(part in _WAITS_FOR for part in leaf.path[len(task.path) :]):
                found.setdefault("".join(task.path[-1:]), set()).update(re.findall(r"[\w-]+", leaf.text))
        return found

    now = waits(after)
    for name, others in waits(before).items():
        # Waiting for another task that waits for it is still waiting for it.
        lost = others - set(reachable([name], lambda one: now.get(one, ()))) - (all_names - kept)
        if lost and (name in kept or (not name and after.tasks)):
            yield _unread(path, f"a task that no longer waits for {code(min(lost))}", None)
    orders = [
        [key for key, task in dag.tasks.items() if task.is_in_list and key[-1] in kept]
        for dag in (before, after)
    ]
    if orders[0] != orders[1] and not now:
        yield _unread(path, "the new order of its tasks", None)
