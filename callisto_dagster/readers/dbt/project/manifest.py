"""The compiled SQL in dbt's manifest.json, for the models that we cannot render."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

import msgspec
from msgspec import Struct

from callisto_dagster.model.errors import InputError


class _Node(Struct):
    relation_name: str | None = None
    raw_code: str | None = None
    compiled_code: str | None = None
    # Their names before dbt 1.3.
    raw_sql: str | None = None
    compiled_sql: str | None = None


class _Manifest(Struct):
    nodes: dict[str, _Node]
    sources: dict[str, _Node] = {}


class Manifests:
    def __init__(self, files: Iterable[bytes]) -> None:
        self._nodes: dict[str, _Node] = {}
        for content in files:
            try:
                manifest = msgspec.json.decode(content.decode("utf-8-sig"), type=_Manifest)
            except (ValueError, RecursionError, msgspec.DecodeError) as error:
                next_step = "Give the target/manifest.json that `dbt compile` or `dbt build` writes."
                raise InputError(
                    f"not a dbt manifest: {error}", place="manifest.json", next_step=next_step
                ) from error
            known = {id for id, node in self._nodes.items() if node.compiled_code or node.compiled_sql}
            self._nodes |= {
                id: node for id, node in (manifest.nodes | manifest.sources).items() if id not in known
            }

    def compiled(self, unique_id: str, template: str, relation_of: Callable[[str], str | None]) -> str | None:
        """The SQL, if it was compiled from this very template, with our names for those of CI's relations."""
        node = self._nodes.get(unique_id, _Node())
        sql = node.compiled_code or node.compiled_sql
        if not sql or (node.raw_code or node.raw_sql or "").split() != template.split():
            return None
        return _DOTTED.sub(lambda found: relation_of(self._ids.get(found[0], "")) or found[0], sql)

    @cached_property
    def _ids(self) -> dict[str, str]:
        return {node.relation_name: id for id, node in self._nodes.items() if node.relation_name}


_PART = r'(?:"[^"\n]++"|`[^`\n]++`|[\w$]++)'
_DOTTED = re.compile(rf"(?<![\w$]){_PART}(?:\.{_PART}){{1,2}}")
