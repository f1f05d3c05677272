"""The registry's questions as tools, for a language model, an MCP client or a chat message."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from callisto_dagster.model.errors import InputError, did_you_mean
from callisto_dagster.render.blocks.document import Block
from callisto_dagster.services.questions.context import QueryContext
from callisto_dagster.services.questions.question import Question
from callisto_dagster.services.questions.registry import questions

Tool = Question[Any]


@dataclass(frozen=True)
class Call:
    """A tool that has run, with its typed result and the same in words."""

    tool: Tool
    result: Any
    blocks: list[Block]


def run(tool: Tool, context: QueryContext) -> Call:
    result = tool.ask(context)
    return Call(tool, result, list(tool.blocks(result, context)))


def offered(*, remote: bool) -> dict[str, type[Tool]]:
    return {kind.tool_name(): kind for kind in questions(remote=remote).values()}


def description(kind: type[Tool]) -> str:
    return " ".join(kind.paragraphs())


def schema(kind: type[Tool]) -> dict[str, Any]:
    """The JSON Schema of a tool's arguments."""
    whole = msgspec.json.schema_components([kind])[1][kind.__name__]
    return {key: value for key, value in whole.items() if key not in ("title", "description")}


def read_call(name: str, arguments: Mapping[str, Any], *, remote: bool) -> Tool:
    """Checks a call from a model or an MCP client. Both often write a number as text, or null for nothing."""
    kinds = offered(remote=remote)
    if name not in kinds:
        raise InputError(f"no tool is called `{name}`", next_step=did_you_mean(name, kinds))
    try:
        given = {key: value for key, value in arguments.items() if value not in (None, "")}
        return msgspec.convert(given, kinds[name], strict=False)
    except msgspec.ValidationError as error:
        takes = ", ".join(kinds[name].__struct_encode_fields__) or "no arguments"
        raise InputError(str(error), place=name, next_step=f"It takes {takes}.") from None


def typed_call(message: str) -> Tool | None:
    """The call that a message spells out, such as `trace name=orders as_of=2026-03-01`. None for prose."""
    try:
        name, *words = shlex.split(message)
    except ValueError:
        return None
    kind, pairs = offered(remote=False).get(name), [word.partition("=") for word in words]
    if kind is None or not all(equals for _, equals, _ in pairs):
        return None
    arguments = {key: value for key, _, value in pairs}
    # "why" alone is a follow-up, and "tagged tier=gold" names a tag.
    if not arguments.keys() & set(kind.__struct_encode_fields__) and schema(kind)["required"]:
        return None
    return read_call(name, arguments, remote=False)
