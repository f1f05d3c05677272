"""Works out the `fields` of an explore or a join, which decide what a query may ask for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from callisto_dagster.readers.lookml.project.fields import LookmlField

if TYPE_CHECKING:
    from callisto_dagster.readers.lookml.queries.explores import ExploreQuery

_EVERYTHING = "*"


def is_offered(query: "ExploreQuery", alias: str, field: LookmlField) -> bool:
    names = {_EVERYTHING, f"{alias}.*", f"{alias}.{field.name}", f"{alias}.{field.block.value}"}
    for block, home in ((query.block, query.base), (query.joins.get(alias), alias)):
        if block and (given := block.get("fields")):
            listed = set(expanded(query, given.items, home))
            if names.isdisjoint(listed) or any(f"-{name}" in listed for name in names - {_EVERYTHING}):
                return False
    return True


def expanded(
    query: "ExploreQuery", items: tuple[str, ...], alias: str, passed: frozenset[str] = frozenset()
) -> Iterator[str]:
    """The list with its sets written out: `alias.field`, `alias.*` or `*`, each perhaps after a `-`."""
    for item in items:
        sign, name = ("-", item[1:]) if item.startswith("-") else ("", item)
        if not name.endswith("*"):
            yield sign + (name if "." in name else f"{alias}.{name}")
            continue
        owner, _, own = name.removesuffix("*").rpartition(".")
        full = f"{owner or alias}.{own}"
        is_joined = (owner or alias) in (query.base, *query.joins)
        view = query.view(owner or alias) if is_joined else None
        found = next((one for one in view.block.all("set") if one.value == own), None) if view else None
        if found and full not in passed:
            inner = set(expanded(query, tuple(found.listed("fields")), owner or alias, passed | {full}))
            yield from (sign + one for one in inner if one[0] != "-" and f"-{one}" not in inner)
        elif own == "ALL_FIELDS" and not owner:
            yield sign + _EVERYTHING
        elif not owner and own in (query.base, *query.joins):
            yield f"{sign}{own}.*"
        else:
            # A set that we cannot see is taken to offer everything of its view, and to hide nothing.
            yield f"{sign}{full}*" if sign and own != "ALL_FIELDS" else f"{sign}{owner or alias}.*"
