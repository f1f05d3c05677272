"""YAML that parses, but has a shape that dbt refuses."""

from collections.abc import Iterator

from callisto_dagster.model.code import Unreadable
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.settings.names import KNOWN_ENTRY_KEYS, TABLE_SECTIONS
from callisto_dagster.readers.dbt.validation.rules import Refusal
from callisto_dagster.readers.yaml_file import Entry, entries, listed

_EXPOSURE_TYPES = ("dashboard", "notebook", "analysis", "ml", "application")

_Fault = tuple[Entry, str]  # the mapping that holds it, and the reason


def malformed(graph: RefGraph) -> Iterator[Refusal]:
    for package in graph.project.packages.values():
        for path, (inner, content) in package.property_files.items():
            for holder, reason in _of_file(content):
                why = Unreadable(package.label + path, reason, "Fix the file.", holder.line)
                yield Refusal(str(holder.get("name") or inner.stem), why)
    for node in graph.enabled:
        for holder in (node.properties, *node.columns):
            if ("tests" in holder or "data_tests" in holder) and (fault := _of_tests(holder)):
                file = node.package.label + node.properties_path
                yield Refusal(node.name, Unreadable(file, fault, "Fix the file.", holder.line))


def _of_file(content: Entry) -> Iterator[_Fault]:
    for section in (*TABLE_SECTIONS, *KNOWN_ENTRY_KEYS):
        if section not in content:
            continue
        yield from _of_list(content, section)
        for found in entries(content[section]):
            if found.get(inner := "tables" if section == "sources" else "columns"):
                yield from _of_list(found, inner)
            kind = str(found.get("type", "dashboard"))
            if section == "exposures" and kind not in _EXPOSURE_TYPES and "{" not in kind:
                yield found, "its `type` is none that dbt knows"


def _of_list(holder: Entry, key: str) -> Iterator[_Fault]:
    items = holder[key]
    if not isinstance(items, list):
        yield holder, f"`{key}` is not a list"
        return
    for item in items:
        if not (isinstance(item, Entry) and "name" in item):
            yield item if isinstance(item, Entry) else holder, f"an entry under `{key}` has no `name`"


def _of_tests(holder: Entry) -> str | None:
    old, new = holder.get("tests"), holder.get("data_tests")
    if old and new:
        return f"`{holder['name']}` has both `tests` and `data_tests`"
    tests = listed(old or new)
    for at, test in enumerate(tests):
        if isinstance(test, dict) and len(test) > 1 and "test_name" not in test:
            return f"a test of `{holder['name']}` has its arguments beside its name, not under it"
        if test in tests[:at] and "enabled" not in str(test):
            return f"`{holder['name']}` has the same test twice"
    return None
