"""The settings of one model, seed, snapshot or source that are neither modelled nor harmless."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, NamedTuple

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.project.locations import SettingLocations
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.project.sides import SideValues
from callisto_dagster.readers.dbt.settings import names
from callisto_dagster.readers.dbt.templates.usage import template_logic
from callisto_dagster.readers.yaml_file import Entry, entry, listed

REMEDY = "Check what it does to the data yourself."

_KNOWN_CONFIG = names.MODELLED_CONFIG | names.HARMLESS_CONFIG
_REBUILT = ("view", "table", "ephemeral")
_MODELLED_MATERIALIZATIONS = (None, *_REBUILT, "incremental", "snapshot", "seed")
_ADAPTER_MATERIALIZATIONS = ("materialized_view", "dynamic_table", "streaming_table")
# Each of these acts through other settings, which are harmless without it.
_ACTS_THROUGH = {
    "require_partition_filter": names.PARTITION_SETTINGS,
    "engine": ("order_by", "primary_key", "partition_by"),
}
_SET_VARIABLES = "Set production's `variables`, `env` and `dbt_target` for this repository."


class _Piece(NamedTuple):
    what: str
    key: str
    value: object
    holder: Entry | None = None  # the YAML mapping that holds the key; None for the node's config
    only_if_lost: bool = False


def skipped_settings(node: DbtNode, table: str | None, locations: SettingLocations) -> tuple[Skipped, ...]:
    if node.kind == "test":
        return ()
    found = []
    for what, key, value, holder, only_if_lost in (*_of_config(node), *_of_meta(node), *_of_entry(node)):
        file, line = (
            locations.of_config(node, key) if holder is None else locations.of_property(node, holder, key)
        )
        found.append(
            Skipped(
                what=what,
                digest=repr_digest(what, plain(value)),
                file=file,
                line=line,
                remedy="Check that nothing still needs that access." if only_if_lost else REMEDY,
                table=table,
                only_if_lost=only_if_lost,
            )
        )
    return tuple(found)


def plain(value: object, without: frozenset[str] = frozenset()) -> object:
    """The value with its keys sorted, and with the keys in `without` left out."""
    if isinstance(value, dict):
        return [(key, plain(value[key], without)) for key in sorted(value) if key not in without]
    return [plain(item, without) for item in value] if isinstance(value, list | tuple) else value


@lru_cache(maxsize=1024)
def is_prose(key: str) -> bool:
    """Whether the key only describes. A misspelt `description` counts: dbt ignores it, and it is common."""
    return key in names.PROSE or SequenceMatcher(None, key.lower(), "description").ratio() > 0.85


def _of_config(node: DbtNode) -> Iterator[_Piece]:
    config = node.config
    if node.materialization not in _MODELLED_MATERIALIZATIONS:
        yield _Piece("the setting `materialized`", "materialized", node.materialization)
    if entry(config.get("partition_by")).get("time_ingestion_partitioning"):
        yield _Piece("the setting `time_ingestion_partitioning`", "partition_by", config["partition_by"])
    if entry(config.get("contract")).get("alias_types") is False:
        yield _Piece("the setting `alias_types`", "contract", False)
    # A custom materialization may give any meaning to any setting.
    known = names.PLACEMENT if _is_custom(node) else _KNOWN_CONFIG
    for key, value in config.items():
        if key not in known and value is not None and not is_prose(key):
            yield from _of_setting(node, key, value)


def _of_setting(node: DbtNode, key: str, value: Any) -> Iterator[_Piece]:
    what = f"the setting `{key}`"
    if key in ("grant_access_to", "copy_grants"):
        yield from (_Piece(what, key, item, only_if_lost=True) for item in listed(value) if item)
    elif key in names.TABLE_PROPERTIES and isinstance(value, dict):
        for name, item in value.items():
            if not names.HARMLESS_TABLE_PROPERTY.fullmatch(name):
                yield _Piece(f"the table property `{name}`", key, item)
    elif not _has_no_effect(node, key, value):
        yield _Piece(what, key, [value, *map(node.config.get, _ACTS_THROUGH.get(key, ()))])


def _has_no_effect(node: DbtNode, key: str, value: object) -> bool:
    if key == "full_refresh":  # when false, it only keeps someone from rebuilding the table
        return value is False or node.materialization in _REBUILT
    if key == "engine":  # ClickHouse's other engines merge the rows that share a sorting key
        return str(value).removesuffix("()") in ("MergeTree", "ReplicatedMergeTree")
    return key in ("require_partition_filter", "secure") and value is False


def _of_meta(node: DbtNode) -> Iterator[_Piece]:
    """The `meta` keys that a custom materialization, a package or a source's plugin may act on."""
    meta = node.meta
    is_custom = _is_custom(node)
    if is_custom or any(map(names.ACTIVE_META.search, meta)):
        for key, value in meta.items():
            if key not in ("owner", "owners") and (is_custom or node.kind == "source" or _is_active(key)):
                yield _Piece(f"the setting `meta.{key}`", "meta", value)


def _is_custom(node: DbtNode) -> bool:
    return node.materialization not in (*_MODELLED_MATERIALIZATIONS, *_ADAPTER_MATERIALIZATIONS)


def _is_active(key: str) -> bool:
    return names.ACTIVE_META.search(key) is not None


def _of_entry(node: DbtNode) -> Iterator[_Piece]:
    properties = node.properties
    unknown = properties.keys() - names.KNOWN_PROPERTIES
    # dbt drops the keys of a model's entry that it does not know, so no adapter or macro can see them.
    for key in sorted(unknown if node.kind == "source" else ()):
        if not is_prose(key) and properties[key] is not None:
            # An external table is created with the columns that its entry lists.
            columns = [(c["name"], c.get("data_type")) for c in node.columns if key == "external"]
            value = [plain(properties[key], names.PROSE), columns]
            yield _Piece(f"the setting `{key}`", key, value, properties)
    constrained = node.has_constraints
    if constrained and properties.get("constraints"):
        yield _Piece("the setting `constraints`", "constraints", properties["constraints"], properties)
    for column in node.columns:
        if len(column) > 2 or "description" not in column:
            yield from _of_column(column, constrained, node.kind == "source" or _is_custom(node))


def _of_column(column: Entry, constrained: bool, is_open: bool) -> Iterator[_Piece]:
    """`is_open` means that a custom materialization or a package may read any key of the column."""
    config = entry(column.get("config"))
    meta = entry(column.get("meta")) | entry(config.get("meta"))
    found = {key: value for key, value in meta.items() if _is_active(key)}
    unknown = column.keys() - names.KNOWN_COLUMN_PROPERTIES
    found |= {key: column[key] for key in sorted(unknown) if is_open or names.ACTIVE_COLUMN_KEY.search(key)}
    found |= {key: config[key] for key in sorted(config.keys() - names.KNOWN_COLUMN_PROPERTIES)}
    if constrained and column.get("constraints"):
        found["constraints"] = column["constraints"]
    for key, value in found.items():
        if not is_prose(key) and value is not None:
            what = f"the setting `{key}` of the column {code(str(column['name']))}"
            yield _Piece(what, key, plain(value, names.PROSE), column)


def changed_placement(
    project: DbtProject, node: DbtNode, id: str, sides: SideValues, locations: SettingLocations
) -> Iterator[Skipped]:
    """An edit to a YAML template for `enabled`, `schema` and the like. Must be called on both sides.

    It is not reported if the table moves under our own settings too, since the comparison shows that.
    """
    has_moved = sides.differs(f"place of {id}", repr((node.enabled, node.own_name)))
    replies = {key: project.parse(text, node.package.name) for key, text in node.templated.items()}
    choices = {
        key: template_logic(node.templated[key]).replace('"', "'")
        for key, reply in replies.items()
        if reply.untaken or (key == "enabled" and reply.settings)
    }
    edited = [key for key, reply in replies.items() if sides.differs(f"{key} of {id}", str(reply.settings))]
    if sides.differs(f"choices of {id}", repr(choices)):
        edited += choices or ["enabled"]
    for key in () if has_moved else edited[:1]:
        file, line = locations.of_config(node, key)
        what = "a template that decides whether and where tables are built under other settings"
        yield Skipped(
            what=what, digest=repr_digest(choices, key), file=file, line=line, remedy=_SET_VARIABLES
        )
