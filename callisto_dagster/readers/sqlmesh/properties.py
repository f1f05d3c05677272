"""The properties of a MODEL and of its kind: the modelled, the harmless, and the rest."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

from callisto_dagster.model.code import DeclaredColumn, Incremental, Skipped
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.spelling import column_name
from callisto_dagster.readers.projects import unknown_setting
from callisto_dagster.readers.sqlmesh.macros.conditions import literal
from callisto_dagster.readers.sqlmesh.model_file import Properties, properties_in
from callisto_dagster.readers.sqlmesh.tokens import (
    SqlMeshError,
    SqlMeshToken,
    Tokens,
    arguments,
    flattened,
    items,
    name_of,
    text_of,
)

# By kind, what the other readers call it.
_MATERIALIZATIONS = {
    "view": "view",
    "embedded": "ephemeral",
    **dict.fromkeys(("full", "managed", "seed", "external", "custom"), "table"),
    **dict.fromkeys(
        (
            "incremental_by_time_range",
            "incremental_by_unique_key",
            "incremental_by_partition",
            "incremental_unmanaged",
        ),
        "incremental",
    ),
    **dict.fromkeys(("scd_type_2", "scd_type_2_by_time", "scd_type_2_by_column"), "snapshot"),
}
_NEEDED = {
    "incremental_by_time_range": "time_column",
    "incremental_by_unique_key": "unique_key",
    "seed": "path",
}
_ALWAYS_FORWARD_ONLY = ("incremental_by_partition", "incremental_unmanaged", "scd_type_2")
# These decide which rows a run keeps.
_STRATEGY = (
    "time_column", "when_matched", "merge_filter", "lookback", "insert_overwrite", "columns",
    "updated_at_name", "invalidate_hard_deletes", "updated_at_as_valid_from", "execution_time_as_valid_from",
)  # fmt: skip
_MODELLED = frozenset({
    *_STRATEGY, "name", "kind", "dialect", "enabled", "blueprints", "audits", "grants", "depends_on", "start",
    "end", "unique_key", "valid_from_name", "valid_to_name", "time_data_type", "path", "partitioned_by",
    "clustered_by", "pre_statements", "post_statements", "on_virtual_update", "csv_settings",
})  # fmt: skip
_HARMLESS = frozenset({
    "owner", "description", "column_descriptions", "tags", "stamp", "project", "grain", "grains",
    "references", "cron", "cron_tz", "interval_unit", "allow_partials", "signals", "retention",
    "table_format", "storage_format", "physical_schema_override", "optimize_query", "ignored_rules",
    "formatting", "grants_target_layer", "batch_size", "batch_concurrency", "forward_only",
    "disable_restatement", "on_destructive_change", "on_additive_change", "auto_restatement_cron",
    "auto_restatement_intervals", "partition_by_time_column", "materialized",
})  # fmt: skip
_HOLD_SQL = ("when_matched", "merge_filter")
_PROPERTY_LISTS = ("physical_properties", "table_properties", "virtual_properties", "session_properties")
_HARMLESS_INSIDE = re.compile(
    r"warehouse|labels?|comment|description|creatable_type|query_(?:label|tag)|(?:dist|sort)(?:key|style)"
    r"|spark\.(?:executor|driver)\..*|data_retention_time_in_days"
)
_MERGED_COLUMN = re.compile(r"(?i)\b(?:source|target)\.(\w+|\"[^\"]*\"|`[^`]*`)")


def written_default(name: str, value: Any) -> str:
    """An entry of `model_defaults` as a MODEL would write it."""
    if name == "kind" and isinstance(value, dict):
        kind = str(
            value.get("name")
            or re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(value.get("type")).removesuffix("Kind"))
        )
        given = (
            f"{key} {written_default(key, one)}" for key, one in value.items() if key not in ("name", "type")
        )
        return f"{kind} ({', '.join(given)})"
    if isinstance(value, dict):
        return "(" + ", ".join(f"{literal(key)} = {literal(one)}" for key, one in value.items()) + ")"
    if isinstance(value, list):
        return "(" + ", ".join(map(str, value)) + ")"
    return literal(value) if name in ("cron", "start", "owner") else str(value)


def _next_property(value: Tokens) -> SqlMeshToken | None:
    """The name of another property that stands after the end of this one's value."""
    for before, token in pairwise(value[:-1]):
        has_ended = before.inner is not None or (before.kind != "sign" and before.word != "as")
        if has_ended and (token.word in _MODELLED or token.word in _HARMLESS):
            return token
    return None


class ModelProperties:
    """`given` has its macros expanded, except in `audits`."""

    def __init__(self, given: Properties, dialect: str, line: int) -> None:
        self.given, self._dialect, self._line = given, dialect, line
        kind = given.get("kind", ())
        self.kind = name_of(kind[:1]).lower() or "view"
        self.of_kind = properties_in(kind[1].inner or ()) if kind[1:] else {}
        for name, value in (*given.items(), *self.of_kind.items()):
            if name not in _HOLD_SQL and (swallowed := _next_property(value)):
                reason = f"a comma is missing before {code(swallowed.text)}"
                raise SqlMeshError(reason, swallowed.line, "Add it.", is_refused=True)
        if self.kind not in _MATERIALIZATIONS:
            raise SqlMeshError(f"its kind {code(self.kind.upper())} is not known", line)
        if (needed := _NEEDED.get(self.kind)) and needed not in self.of_kind:
            raise SqlMeshError(f"its kind needs a {code(needed)}", line, "Add one.", is_refused=True)

    @property
    def materialization(self) -> str:
        return _MATERIALIZATIONS[self.kind]

    def text(self, name: str, default: str = "") -> str:
        return name_of(self.of_kind.get(name) or self.given.get(name, ())) or default

    def _column(self, tokens: Tokens) -> str:
        """An expression, or a column's name that may be written as a string."""
        return name_of(tokens) if tokens[0].text.startswith("'") else text_of(tokens)

    def _spelled(self, tokens: Tokens) -> str:
        return column_name(name_of(tokens), tokens[0].text[0] in '"`', self._dialect)

    @cached_property
    def columns(self) -> tuple[DeclaredColumn, ...]:
        listed = items(self.given.get("columns", ()))
        return tuple(
            DeclaredColumn(self._spelled(one[:1]), text_of(one[1:]) or None, one[0].line) for one in listed
        )

    def expressions(self, name: str) -> list[str]:
        found = items(self.of_kind.get(name) or (() if name == "columns" else self.given.get(name, ())))
        return [self._column(one) for one in found if text_of(one).lower() not in ("*", "auto", "none")]

    @property
    def own_columns(self) -> list[str]:
        """The expressions that its table must be able to give."""
        found = self.expressions("time_column")[:1]
        for name in ("unique_key", "partitioned_by", "clustered_by"):
            found += self.expressions(name)
        return found + _MERGED_COLUMN.findall(f"{self.text('when_matched')} {self.text('merge_filter')}")

    def _value(self, tokens: Tokens) -> str:
        """Text that is blind to layout, letter case, and the brackets round a list."""
        return " ".join(
            one.text.strip("'\"") if one.kind == "quoted" else one.text.lower()
            for part in items(tokens)
            for one in flattened(part)
        )

    @property
    def incremental(self) -> Incremental | None:
        if self.materialization not in ("incremental", "snapshot"):
            return None
        settings = {name: self.of_kind[name] for name in _STRATEGY if name in self.of_kind}
        if self.kind == "incremental_by_partition":
            settings["partitioned_by"] = self.given.get("partitioned_by", ())
        values = {name: self._value(tokens) for name, tokens in settings.items()}
        strategy = [
            self.kind.removesuffix("_by_time"),
            *(f"{name} {value}" for name, value in values.items() if value not in ("false", "0")),
        ]
        default = "true" if self.kind.startswith(_ALWAYS_FORWARD_ONLY) else "false"
        policy = self.text("on_destructive_change", "error").lower()
        return Incremental(
            tuple(self._spelled(one) for one in items(self.of_kind.get("unique_key", ()))),
            "add_only" if policy == "error" else "sync_all_columns",
            ", ".join(strategy),
            setting=f"on_destructive_change {policy}",
            is_rebuilt=self.text("forward_only", default).lower() != "true",
        )

    @property
    def rules(self) -> dict[str, str]:
        """An incremental model is filled only between its start and its end."""
        names = ("start", "end") if self.materialization == "incremental" else ()
        return {
            f"has another {code(name)}": self._value(self.given[name]) for name in names if name in self.given
        }

    @property
    def grants(self) -> frozenset[tuple[str, str]]:
        given = self._pairs("grants")
        return frozenset(
            (name, name_of(one).lower()) for name, value in given.items() for one in items(value)
        )

    def _pairs(self, name: str) -> dict[str, Tokens]:
        found = (
            next(iter(arguments(one, ("=", ":="))[1].items()), (text_of(one), one))
            for one in items(self.of_kind.get(name) or self.given.get(name, ()))
        )
        return dict(found)

    @property
    def delimiter(self) -> str:
        return name_of(self._pairs("csv_settings").get("delimiter", ())).replace("\\t", "\t") or ","

    def skipped(self) -> Iterator[Skipped]:
        for name, value in (*self.given.items(), *self.of_kind.items()):
            line = value[0].line if value else self._line
            if name in (*_PROPERTY_LISTS, "csv_settings"):
                inside = {
                    key: one for key, one in self._pairs(name).items() if not _HARMLESS_INSIDE.fullmatch(key)
                }
                yield from (
                    unknown_setting(key if key.isidentifier() else name, (key, self._value(one)), line)
                    for key, one in inside.items()
                )
            elif name not in _MODELLED and name not in _HARMLESS:
                yield unknown_setting(name, self._value(value), line)
        if self.kind in ("custom", "managed"):
            yield unknown_setting("kind", self.kind, self._line)
