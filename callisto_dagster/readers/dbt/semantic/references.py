"""Parses what a filter or a `group_by` refers to, such as `{{ Dimension('customer__region') }}`."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_TAG = re.compile(r"\{\{-?((?:(?!\{\{).)*?)-?\}\}", re.DOTALL)
_COMMENT = re.compile(r"\{#(?:(?!\{#).)*?#\}", re.DOTALL)
_PARAMETERS = {
    "Dimension": ("name", "entity_path"),
    "TimeDimension": ("name", "grain", "entity_path", "descending", "date_part"),
    "Entity": ("name", "entity_path"),
    "Metric": ("name", "group_by"),
}
_OTHER_NAMES = {"time_granularity_name": "grain", "date_part_name": "date_part"}
_MAX_CHARS = 2_000


class LoweringError(Exception):
    """Why something has no SQL. `is_refused` means that dbt or MetricFlow would fail on it too."""

    def __init__(self, reason: str, *, is_refused: bool = True) -> None:
        super().__init__(reason)
        self.reason, self.is_refused = reason, is_refused


@dataclass(frozen=True)
class SemanticReference:
    parts: tuple[str, ...]  # the entities that lead to it, its name, and perhaps a granularity
    date_part: str = ""
    group_by: tuple[str, ...] | None = None  # for a metric

    @property
    def column(self) -> str:
        """The name that MetricFlow gives it in a result."""
        return "__".join(self.parts) + (f"__extract_{self.date_part}" if self.date_part else "")

    @classmethod
    def named(cls, name: str) -> "SemanticReference":
        return cls(tuple(name.strip().lower().split("__")))


def parse_reference(text: str) -> SemanticReference:
    text = text.strip().removeprefix("{{").removesuffix("}}").strip()
    if re.fullmatch(r"\w+", text):
        return SemanticReference.named(text)
    try:
        kind, given = _call(ast.parse(" ".join(text[:_MAX_CHARS].split()), mode="eval").body)
        parts = [*given.get("entity_path", ()), given["name"], *filter(None, [given.get("grain")])]
        group_by = tuple(str(one).lower() for one in given.get("group_by", ())) if kind == "Metric" else None
        name = SemanticReference.named("__".join(parts))
        return SemanticReference(name.parts, str(given.get("date_part") or "").lower(), group_by)
    except (SyntaxError, ValueError, KeyError, TypeError, RecursionError, MemoryError) as error:
        reason = "it has Jinja other than `Dimension`, `TimeDimension`, `Entity` and `Metric`"
        raise LoweringError(reason, is_refused=False) from error


def _call(node: ast.expr) -> tuple[str, dict[str, Any]]:
    """A call's name and arguments. A method, such as `.grain('day')`, counts as one more argument."""
    if not isinstance(node, ast.Call):
        raise TypeError("not a call")
    values = list(map(ast.literal_eval, node.args))
    named = {str(one.arg): ast.literal_eval(one.value) for one in node.keywords}
    if isinstance(node.func, ast.Attribute):
        kind, given = _call(node.func.value)
        return kind, given | {node.func.attr: next(iter([*values, *named.values()]), None)}
    kind = getattr(node.func, "id", "")
    given = dict(zip(_PARAMETERS[kind], values, strict=False))
    return kind, given | {_own_name(name): value for name, value in named.items()}


def _own_name(parameter: str) -> str:
    return _OTHER_NAMES.get(parameter) or ("name" if parameter.endswith("_name") else parameter)


def filter_sql(text: str, sql_of: Callable[[SemanticReference], str]) -> str:
    sql = _TAG.sub(lambda tag: sql_of(parse_reference(tag[1])), _COMMENT.sub(" ", text))
    if "{%" in sql or "{{" in sql:
        raise LoweringError("it has a filter with Jinja that is not followed", is_refused=False)
    return f"({sql}\n)"
