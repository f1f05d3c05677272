"""dbt's user-defined functions, each with a hash that goes into its calls, so that an edit reaches them."""

from collections.abc import Iterator
from dataclasses import dataclass

from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.project.package import Package
from callisto_dagster.readers.part import skim
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.readers.yaml_file import Entry, entries, entry

_DESCRIPTIVE = ("description", "docs", "meta", "tags")


@dataclass(frozen=True)
class Function:
    name: str
    file: str
    text: str
    digest: str  # of its body, its signature and its settings
    arguments: range | None  # how many a call may give; None if its YAML does not say


def functions_of(package: Package) -> Iterator[Function]:
    described = {str(found["name"]): found for _, _, found in package.properties("functions")}
    for path, inner in package.files("function", ".sql", ".py", ".js"):
        text, properties = skim(package.tree, path), described.get(inner.stem, Entry())
        body = without_layout(text) if path.endswith(".sql") else text
        arguments = entries(properties.get("arguments"))
        required = sum("default_value" not in argument for argument in arguments)
        is_plain = bool(properties) and "overloads" not in properties
        yield Function(
            inner.stem,
            package.label + path,
            text,
            repr_digest(body, _without_words(properties), _without_words(package.settings.get("functions"))),
            range(required, len(arguments) + 1) if is_plain else None,
        )


def _without_words(value: object) -> object:
    if isinstance(value, list):
        return list(map(_without_words, value))
    if not isinstance(value, dict):
        return value
    kept = ((key, item) for key, item in sorted(entry(value).items()) if key.lstrip("+") not in _DESCRIPTIVE)
    return [(key, inner) for key, item in kept if (inner := _without_words(item)) != []]
