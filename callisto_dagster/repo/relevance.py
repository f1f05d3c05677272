"""Which changed files alter a pipeline at all: an edit to descriptions or comments does not."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from callisto_dagster.model.code import Unreadable
from callisto_dagster.model.tree import Tree
from callisto_dagster.repo.part import UnreadableError, read_text, skim
from callisto_dagster.repo.python_sql import read_python
from callisto_dagster.repo.yaml_file import read_yaml

_PROSE = frozenset({"description", "docs", "+docs", "persist_docs", "+persist_docs"})
_NOT_READABLE = "a job in the catalog runs this file, and its logic is not SQL that can be read"
_CHECK_BY_HAND = "Check the job's outputs by hand."
_CHECK_READERS = "Check the readers of its tables by hand."
_ALEMBIC_ALTERS = re.compile(r"op\.(?:drop_column|drop_table|alter_column|rename_table)\(")


def sort_out(
    changed: list[str], trees: tuple[Tree, Tree], read: Collection[str], run_by_jobs: Collection[str]
) -> tuple[list[str], list[Unreadable]]:
    """The files that matter, and those among them whose change cannot be followed."""
    files, unreadable = [], []
    for path in changed:
        if path.endswith((".yml", ".yaml")) and path in read and _same_but_for_prose(path, trees):
            continue
        hidden = path in run_by_jobs and path not in read
        if path.endswith(".py") and not _is_dbt_model(path, trees):
            sql_differs, logic_differs = _python_differences(path, trees)
            hidden = logic_differs and path in run_by_jobs
            if not (sql_differs or hidden):
                continue
        files.append(path)
        if hidden:
            unreadable.append(Unreadable(path, _NOT_READABLE, _CHECK_BY_HAND))
    return files, unreadable


def unsupported(changed: list[str], trees: tuple[Tree, Tree]) -> Iterator[Unreadable]:
    """Changed files that plainly build or alter tables, in a language that is not read."""
    for path in changed:
        if path.endswith(".sqlx"):
            yield Unreadable(path, "Dataform's SQLX is not read", _CHECK_READERS)
        elif path.endswith(".py") and path in trees[1].files and path not in trees[0].files:
            upgrade = skim(trees[1], path).partition("def downgrade")[0]
            if "alembic" in upgrade and _ALEMBIC_ALTERS.search(upgrade):
                yield Unreadable(path, "Alembic's operations are not read", _CHECK_READERS)


def _is_dbt_model(path: str, trees: tuple[Tree, Tree]) -> bool:
    with suppress(UnreadableError):
        return any("def model(" in read_text(tree, path) for tree in trees if path in tree.files)
    return False


def _python_differences(path: str, trees: tuple[Tree, Tree]) -> tuple[bool, bool]:
    if not all(path in tree.files for tree in trees):
        return True, True
    try:
        before, after = (read_python(tree, path) for tree in trees)
    except UnreadableError:
        return True, True
    texts = [[(found.name, found.text) for found in module.statements] for module in (before, after)]
    return texts[0] != texts[1] or before.templates != after.templates, before.logic != after.logic


def _same_but_for_prose(path: str, trees: tuple[Tree, Tree]) -> bool:
    with suppress(UnreadableError):
        before, after = (
            _without_prose(read_yaml(tree, path) if path in tree.files else {}) for tree in trees
        )
        return before == after
    return False


def _without_prose(value: object, *, in_vars: bool = False) -> object:
    """An entry that only describes a model or a column goes altogether."""
    if isinstance(value, list):
        return [_without_prose(item, in_vars=in_vars) for item in value]
    if not isinstance(value, dict) or in_vars:
        return value
    kept = {}
    for key, item in value.items():
        if key in _PROSE or key == "version":
            continue
        inner = _without_prose(item, in_vars=key in ("vars", "meta", "packages"))
        if key in ("models", "columns", "seeds", "snapshots", "macros", "arguments") and isinstance(
            inner, list
        ):
            inner = [found for found in inner if not (isinstance(found, dict) and found.keys() == {"name"})]
        if inner != []:
            kept[key] = inner
    return kept
