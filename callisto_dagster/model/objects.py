"""Names for the objects of a schema that are no tables, such as functions, policies, tasks and stages.

Each kind has its own namespace: a task, a procedure and a table may all be called `load_orders`. So the
kind is part of the name by which an object is looked up, and reports show the name without it.
"""

import re

from callisto_dagster.model.spelling import name_parts

OBJECT_KINDS = (
    "function", "procedure", "policy", "tag", "task", "pipe", "alert", "stage", "file format",
    "sequence", "search service",
    "schema", "database", "role", "warehouse", "integration", "account",  # only grants name these
    "call",  # the calls of a procedure, with their arguments
    "run",  # the running of another object's body, where it writes no table
)  # fmt: skip
ROUTINE_KINDS = ("function", "procedure", "policy", "tag")
_MARKS = re.compile(rf"""(?: \(({"|".join(OBJECT_KINDS)})\))(?: \(run\))?(?="?$)""")

RUNS_BY_ITSELF = ("task", "pipe", "alert")
# The kinds that have options and no columns.
CONFIGURED_KINDS = (*RUNS_BY_ITSELF, "stage", "file format", "sequence")

# The names in `Relation.options` that the binder and the report both go by. All others hold a hash.
STATE, RESUMED, SUSPENDED, REPLACED = "state", "resumed", "suspended", "replaced"
AFTER, FINALIZE, STREAMS = "after", "finalize", "streams"  # each holds names, one a line
WHEN, SCHEDULE, EXECUTED = "when", "schedule", "executed"
DEPENDENTS_ENABLED = "dependents enabled"
TRIGGER = "trigger"  # of a run: all that decides whether it takes place
RENAMED_TO = "renamed to"  # of a table that is gone: its new name
KEYS_OF, RELATIONSHIP = "keys of ", "relationship from "  # how a semantic view's options start
# These decide when a task runs, and not what it writes.
OF_TIMING = (
    SCHEDULE, EXECUTED, "allow_overlapping_execution", "overlap_policy",
    "user_task_minimum_trigger_interval_in_seconds",
)  # fmt: skip


def object_name(kind: str, name: str) -> str:
    """
    >>> object_name("task", "core.nightly"), object_name("task", 'core."Nightly"')
    ('core.nightly (task)', 'core."Nightly (task)"')
    """
    return f'{name[:-1]} ({kind})"' if name.endswith('"') else f"{name} ({kind})"


def object_kind(name: str) -> str | None:
    """None for a table.

    >>> object_kind("core.nightly (task)"), object_kind("core.nightly (task) (run)"), object_kind("core.t")
    ('task', 'task', None)
    """
    found = _MARKS.search(name) if " (" in name else None
    return found[1] if found else None


def plain_name(name: str) -> str:
    return _MARKS.sub("", name) if " (" in name else name


def is_run(name: str) -> bool:
    return name.endswith((" (run)", ' (run)"'))


def place_in(name: str, kind: str, container: str) -> str | None:
    """An object's name inside a `schema` or a `database`; None if it is elsewhere.

    >>> place_in("ops.raw.t", "schema", "raw"), place_in("ops.raw.t", "database", "ops")
    ('t', 'raw.t')
    """
    parts, depth = name_parts(name), 1 if kind == "schema" else 2
    pairs = list(zip(reversed(parts[:-depth]), reversed(name_parts(container)), strict=False))
    is_inside = pairs and all(own == other for own, other in pairs) and name[0] != "@"
    return ".".join(parts[-depth:]) if is_inside else None
