"""The YAML file in which people register what no system sees, and correct what was inferred."""

from typing import Any

import msgspec
import yaml
from msgspec import Struct, field

from callisto_dagster.model.errors import ConfigError, did_you_mean
from callisto_dagster.model.graph import CONSUMER_KINDS, ConsumerKind, is_consumer

MAX_BYTES = 5_000_000
MAX_DEPTH = 20

_KIND_NAMES: dict[str, ConsumerKind] = {
    "ml": "ml_model", "model": "ml_model", "analysis": "notebook", "app": "application",
    "report": "dashboard", "reverse_etl": "sync", "export": "spreadsheet", "workbook": "dashboard",
}  # fmt: skip
_EXAMPLE = "It may hold `consumers`, `confirm`, `silence` and `tags`, as in docs/catalog.md."


def consumer_kind(written: str | None) -> ConsumerKind | None:
    """
    >>> consumer_kind("ML model"), consumer_kind("Reverse-ETL"), consumer_kind("TABLE")
    ('ml_model', 'sync', None)
    """
    kind = "_".join((written or "").lower().replace("-", " ").split())
    return kind if is_consumer(kind) else _KIND_NAMES.get(kind)


class Registered(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    kind: str | None = None
    owner: str | list[str] = []
    url: str | None = None
    # Tables, or columns as table.column.
    reads: str | list[str] = []
    # What tells its queries in Snowflake's history.
    ids: str | list[str] = []
    users: str | list[str] = []
    roles: str | list[str] = []
    query_tags: str | list[str] = []

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise ValueError("a consumer needs a name")
        if self.kind and not consumer_kind(self.kind):
            advice = (
                did_you_mean(self.kind, CONSUMER_KINDS) or f"Use one of: {', '.join(sorted(CONSUMER_KINDS))}"
            )
            raise ValueError(f"`{self.kind}` is not a kind of consumer. {advice}")


class Correction(Struct, frozen=True, forbid_unknown_fields=True):
    source: str = field(name="from")
    target: str = field(name="to")


class Registry(Struct, frozen=True, forbid_unknown_fields=True):
    consumers: list[Registered] = []
    confirm: list[Correction] = []
    silence: list[Correction] = []
    # From a tag to the tables and columns that have it.
    tags: dict[str, str | list[str]] = {}


def listed(value: str | list[str]) -> list[str]:
    return [one.strip() for one in ([value] if isinstance(value, str) else value) if one.strip()]


def parse_registry(content: bytes, place: str) -> Registry:
    if len(content) > MAX_BYTES:
        raise ConfigError(f"larger than {MAX_BYTES:,} bytes", place=place, next_step=_EXAMPLE)
    try:
        _refuse_deep(content, place)
        # Every value stays text: an owner called `no` is not False, nor an id of 007 a 7.
        node = yaml.compose(content, Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or "its encoding is not UTF-8"
        where = f"{place}:{mark.line + 1}" if mark else place
        next_step = "Indent with spaces, quote a value that holds a colon, and save it as UTF-8."
        raise ConfigError(f"not valid YAML: {problem}", place=where, next_step=next_step) from None
    try:
        return msgspec.convert(_plain(node, place, [MAX_BYTES]) or {}, Registry)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at `$.")
        unknown = problem.removeprefix("Object contains unknown field ").strip("`")
        keys = [key for kind in (Registry, Registered, Correction) for key in kind.__struct_encode_fields__]
        next_step = (unknown != problem and did_you_mean(unknown, set(keys) - {unknown})) or _EXAMPLE
        raise ConfigError(
            f"`{where}: {problem}" if where else problem, place=place, next_step=next_step
        ) from None


def _refuse_deep(content: bytes, place: str) -> None:
    depth = 0
    for event in yaml.parse(content, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ConfigError(f"nested more than {MAX_DEPTH} deep", place=place, next_step=_EXAMPLE)


def _plain(node: yaml.Node | None, place: str, budget: list[int], depth: int = 0) -> Any:
    """Lists, dicts and text. Anchors may repeat values, but not without end; empty ones are left out."""
    budget[0] -= 10
    if budget[0] < 0 or depth > MAX_DEPTH:
        raise ConfigError("its anchors expand too far", place=place, next_step="Write the values out.")
    if isinstance(node, yaml.SequenceNode):
        return [value for item in node.value if (value := _plain(item, place, budget, depth + 1))]
    if not isinstance(node, yaml.MappingNode):
        return node and node.value
    values: dict[str, Any] = {}
    for key, item in node.value:
        name = str(key.value).strip().lower()
        if name in values:
            where = f"{place}:{key.start_mark.line + 1}"
            raise ConfigError(f"`{name}` is written twice", place=where, next_step="Join the two into one.")
        values[name] = _plain(item, place, budget, depth + 1)
    return {name: value for name, value in values.items() if value not in ("", "null", "~")}
