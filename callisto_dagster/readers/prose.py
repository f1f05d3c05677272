"""Whether an edit to a YAML file of dbt's changes only descriptions."""

from contextlib import suppress

from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.part import UnreadableError
from callisto_dagster.readers.yaml_file import read_yaml

_PROSE = frozenset({"description", "docs", "+docs", "persist_docs", "+persist_docs"})


def same_but_for_prose(path: str, trees: tuple[Tree, Tree]) -> bool:
    if not path.endswith((".yml", ".yaml")):
        return False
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
