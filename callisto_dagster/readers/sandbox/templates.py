"""Jinja's sandbox made strict, with a map from each rendered line to the line of the template."""

import re
from collections.abc import Callable, Iterable, Mapping
from traceback import walk_stack, walk_tb
from types import FrameType
from typing import Any, NoReturn

from jinja2 import Template, TemplateAssertionError, TemplateSyntaxError, Undefined, nodes
from jinja2.exceptions import SecurityError, TemplateNotFound
from jinja2.loaders import DictLoader
from jinja2.sandbox import SandboxedEnvironment
from msgspec.structs import replace

from callisto_dagster.readers.sandbox.branches import FILTERS
from callisto_dagster.readers.sandbox.messages import Failure, RenderResult
from callisto_dagster.readers.sandbox.tracking import Tracking

MAX_OUTPUT_CHARS = 10_000_000
USE_MANIFEST = "Give Callisto the manifest.json that `dbt compile` writes."

_MARK = re.compile(r"\x00([TE])(\d+)\x00")
# Output inside these is a value that the template can inspect, so it must hold no marks.
_CAPTURING = (nodes.Macro, nodes.CallBlock, nodes.AssignBlock, nodes.FilterBlock)


class StopError(Exception):
    """The template cannot be rendered here."""

    def __init__(
        self, reason: str, remedy: str = USE_MANIFEST, *, certain: bool = False, is_raised: bool = False
    ) -> None:
        super().__init__(reason)
        self.failure = Failure(reason, remedy, certain=certain, is_raised=is_raised)


def hidden_variable(name: str) -> StopError:
    reason = f"it reads the environment variable `{name}`, which templates cannot see"
    return StopError(reason, "Give it a default, or set it under `env` for this repository.")


class Environment(SandboxedEnvironment):
    def __init__(self, undefined: type[Undefined], includes: Mapping[str, str]) -> None:
        super().__init__(
            extensions=["jinja2.ext.do", "jinja2.ext.loopcontrols"],
            undefined=undefined,
            loader=DictLoader(includes),
            optimized=False,
        )
        self.filters |= FILTERS

    def unsafe_undefined(self, obj: Any, attribute: str) -> NoReturn:
        # Jinja would print nothing and go on, and the template would pass as read.
        raise SecurityError(attribute)

    def build(
        self, text: str, *, main: bool, rewrite: Callable[[nodes.Template], object] | None = None
    ) -> Template:
        tree = self.parse(text)
        Tracking().visit(tree)
        if rewrite:
            rewrite(tree)
        if main:
            _mark_lines(tree)
        code = self.compile(tree.set_environment(self))  # type: ignore[call-overload]
        return Template.from_code(self, code, self.globals)


def render_into(reply: RenderResult, template: Template, context: Mapping[str, Any]) -> None:
    chunks, size = [], 0
    for chunk in template.root_render_func(template.new_context(context, shared=True)):  # type: ignore[arg-type]
        size += len(chunk)
        if size > MAX_OUTPUT_CHARS:
            raise StopError(f"its template writes more than {MAX_OUTPUT_CHARS:,} characters")
        chunks.append(chunk)
    text, lines = _without_marks("".join(chunks))
    text.encode()  # a lone surrogate could not be sent
    reply.text, reply.lines = text, lines


def failure_of(error: Exception) -> Failure:
    line = _line_of(walk_tb(error.__traceback__))
    detail = ascii(str(error)[:200])[1:-1].replace("\\'", "'")
    match error:
        case StopError(failure=failure):
            return replace(failure, reason=failure.reason[:500], line=line)
        case SecurityError():
            return Failure(f"its template reaches for Python internals (`{detail}`)", "Remove that.", line)
        case TemplateNotFound():
            return Failure(f"its template reaches for the file `{detail}`", "Remove that.", line)
        case MemoryError() | RecursionError() | OverflowError():
            reason = "its template was stopped at the limit on memory, nesting or loop length"
            return Failure(reason, "Simplify the template.", line, stopped=True)
        case TemplateSyntaxError():
            line = line or error.lineno
            # A filter that we lack may be one that the user's release of the tool has.
            certain = not isinstance(error, TemplateAssertionError)
            reason = f"its Jinja is not valid: {str(error.message).rstrip('.')}"
            return Failure(reason, "Fix the template.", line, certain, is_syntax=True)
    return Failure(f"its template failed: {detail}", f"If it compiles elsewhere: {USE_MANIFEST}", line)


def running_line() -> int | None:
    return _line_of(reversed(list(walk_stack(None))))


def _line_of(frames: Iterable[tuple[FrameType, int]]) -> int | None:
    """The line of the outermost template among these frames."""
    for frame, line in frames:
        if template := frame.f_globals.get("__jinja_template__"):
            return int(template.get_corresponding_lineno(line))
    return None


def _mark_lines(node: nodes.Node) -> None:
    """Puts a mark before each piece of output: T for text, whose lines count on, and E for an expression."""
    if isinstance(node, nodes.Output):
        marked: list[nodes.Expr] = []
        for child in node.nodes:
            kind = "T" if isinstance(child, nodes.TemplateData) else "E"
            marked += [nodes.TemplateData(f"\x00{kind}{child.lineno}\x00", lineno=child.lineno), child]
        node.nodes = marked
    elif not isinstance(node, _CAPTURING):
        for inner in node.iter_child_nodes():
            _mark_lines(inner)


def _without_marks(marked: str) -> tuple[str, list[int]]:
    """The text, and for each of its lines the template line that wrote its first word."""
    pieces = _MARK.split(marked)
    lines, blank = [1], True
    for kind, start, text in zip(["E", *pieces[1::3]], ["1", *pieces[2::3]], pieces[::3], strict=True):
        for offset, part in enumerate(text.split("\n")):
            line = int(start) + (offset if kind == "T" else 0)
            if offset:
                lines.append(line)
                blank = True
            if blank and part.strip():
                lines[-1], blank = line, False
    return "".join(pieces[::3]), lines
