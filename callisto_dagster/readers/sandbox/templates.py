"""Renders a template or makes a macro of it, and puts what went wrong into words."""

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any

from jinja2 import TemplateAssertionError, TemplateSyntaxError, nodes
from jinja2.exceptions import SecurityError, TemplateNotFound
from jinja2.runtime import Context, Macro
from msgspec.structs import replace

from callisto_dagster.readers.sandbox.branches import Branches
from callisto_dagster.readers.sandbox.environment import Environment, StopError
from callisto_dagster.readers.sandbox.interpreter import statements
from callisto_dagster.readers.sandbox.interpreter.output import Buffer, MappedBuffer, Position
from callisto_dagster.readers.sandbox.interpreter.parsing import ParsedTemplate
from callisto_dagster.readers.sandbox.interpreter.scope import TemplateRun, TemplateScope
from callisto_dagster.readers.sandbox.messages import USE_MANIFEST, Failure, RenderResult
from callisto_dagster.readers.sandbox.tracking import Tracker

_POSITION: ContextVar[Position] = ContextVar("position")


class TemplateInterpreter:
    """Runs the templates and macros of one rendering."""

    def __init__(self, environment: Environment, names: Mapping[str, Any], branches: Branches) -> None:
        self._environment, self._names, self._branches = environment, names, branches

    def render_into(self, reply: RenderResult, template: ParsedTemplate) -> None:
        output, position = MappedBuffer(), Position()
        _POSITION.set(position)
        try:
            statements.run_template(self._run(template), output, position)
        except Exception as error:
            raise _FailedError(failure_of(error, position.line)) from error
        text = output.text()
        text.encode()  # a lone surrogate could not be sent
        reply.text, reply.lines = text, output.lines

    def render(self, template: ParsedTemplate) -> str:
        """For a template that another one renders as a value."""
        statements.run_template(self._run(template), output := MappedBuffer(), Position())
        return output.text()

    def macro(self, template: ParsedTemplate, name: str) -> Macro:
        """The macro that the template starts with. Inside it, its own name is looked up like any other."""
        definition = template.body[0]
        assert isinstance(definition, nodes.Macro)
        return statements.macro(
            definition, TemplateScope(self._run(template), [], {}, Buffer(), Position()), name
        )

    def _run(self, template: ParsedTemplate) -> TemplateRun:
        context = Context(self._environment, self._names, None, {})  # type: ignore[arg-type]
        return TemplateRun(template, self._environment, context, Tracker(self._branches, template.words))


class _FailedError(Exception):
    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def running_line() -> int | None:
    """The line that the outermost template has come to."""
    return _POSITION.get().line


def failure_of(error: Exception, line: int | None = None) -> Failure:
    detail = ascii(str(error)[:200])[1:-1].replace("\\'", "'")
    match error:
        case _FailedError(failure=failure):
            return failure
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
