"""Names for the objects of a schema that are no tables, such as functions, policies, tasks and stages.

Each kind has its own namespace: a task, a procedure and a table may all be called `load_orders`. So the
kind is part of the name by which an object is looked up, and reports show the name without it.
"""

import re

OBJECT_KINDS = (
    "function", "procedure", "policy", "tag", "task", "pipe", "alert", "stage", "file format",
    "call",  # the calls of a procedure, with their arguments
    "run",  # the running of another object's body, where it writes no table
)  # fmt: skip
_MARKS = re.compile(rf"""(?: \(({"|".join(OBJECT_KINDS)})\))(?: \(run\))?(?="?$)""")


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
