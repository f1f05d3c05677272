"""Parses LookML dashboards, and merges each with those that it extends."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import yaml

from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.part import UnreadableError
from callisto_dagster.readers.yaml_file import Entry, entry, listed, load_documents


@dataclass(frozen=True, eq=False)
class Dashboard:
    name: str
    file: str
    values: Entry


@dataclass(frozen=True)
class Placed:
    """A tile or a filter, with the file that last gave it a query."""

    values: Entry
    place: LookmlParameter


@lru_cache(maxsize=4096)
def parse_dashboards(text: str, file: str) -> tuple[Dashboard, ...]:
    try:
        found = [entry(item) for document in load_documents(text) for item in listed(document)]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
        reason = f"the dashboard's YAML cannot be read: {problem or 'it is too large or too deeply nested'}"
        raise UnreadableError(file, reason, "Fix the file.", mark.line + 1 if mark else None) from None
    if not all("dashboard" in item for item in found):
        raise UnreadableError(file, "it is LookML in the old YAML form", "Convert it, or review it yourself.")
    return tuple(Dashboard(str(item["dashboard"]), file, item) for item in found)


def inherited(dashboard: Dashboard, known: Mapping[str, Dashboard]) -> list[Dashboard]:
    """The dashboards that it extends, in the order in which they apply, and then itself."""
    chain = [dashboard]
    for current in chain:
        bases = (known.get(str(name)) for name in reversed(listed(current.values.get("extends"))))
        chain += [base for base in bases if base and base not in chain]
    return chain[::-1]


def entries_of(chain: list[Dashboard], key: str) -> list[Placed]:
    """The `elements` or `filters`, each merged with the one of its name in an extended dashboard."""
    found: dict[object, Placed] = {}
    for dashboard in chain:
        own: set[str] = set()
        for values in map(entry, listed(dashboard.values.get(key))):
            name = name_of(values)
            earlier = found.get(name) if name not in own else None
            place = LookmlParameter(key, dashboard.file, values.line)
            if earlier and "fields" not in values:
                place = earlier.place
            merged = Entry({**earlier.values, **values}) if earlier else values
            found[name if name not in own else id(values)] = Placed(merged, place)
            own.add(name)
    return list(found.values())


def queries_of(tile: Entry) -> list[Entry]:
    merged = [entry(one) for one in listed(tile.get("merged_queries"))]
    return [one for one in merged or [tile] if one.get("explore")]


def selected(query: Entry) -> list[str]:
    return [
        str(name) for key in ("fields", "dimensions", "measures", "pivots") for name in listed(query.get(key))
    ]


def name_of(values: Entry) -> str:
    return str(values.get("name") or values.get("title") or "tile")
