"""Renders a script: one variant, or one for each outcome of its conditions on unknown parameters."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from callisto_dagster.model.code import Definition, KnownFile, Rendering, Skipped, Variant
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.templates.usage import template_logic
from callisto_dagster.readers.part import UnreadableError
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sandbox.messages import SET_VARIABLE, RenderResult, ScriptJob
from callisto_dagster.readers.scripts.holes import fill_holes
from callisto_dagster.readers.scripts.notebooks import as_script
from callisto_dagster.readers.sql_text import without_comments

MAX_VARIANTS = 8

_BRACES = re.compile(r"\{[{%#]")
_PYTHON = re.compile(r"(?i)\blanguage\s++python\b")
_SURELY_JINJA = re.compile(r"\{[{%][-+]?\s*+[A-Za-z_(]")


def has_braces(sql: str) -> bool:
    return _BRACES.search(sql) is not None


def render_script(
    sandbox: Sandbox, definition: Definition, source: Variant, job: ScriptJob | None, known: KnownFile
) -> Rendering:
    variant, variants = source, []
    skipped: list[Skipped] = []
    try:
        for reply in _replies(sandbox, definition, source, job) if job else [None]:
            if reply:
                variant = Variant("full", reply.text, tuple(map(source.file_line, reply.lines)))
                skipped += _untaken(reply, source)
            variant = replace(
                variant, sql=fill_holes(variant.sql, definition.file, known, definition.dialect)
            )
            script, other_cells = as_script(variant.sql)
            variant, skipped = replace(variant, sql=script), skipped + other_cells
            if definition.dialect == "snowflake" and _PYTHON.search(variant.sql):
                # Imported here, since few scripts hold Python.
                from callisto_dagster.readers.dataframe.hosts.procedures import with_procedures_lowered

                variant, unfollowed = with_procedures_lowered(variant, definition.file)
                skipped += unfollowed
            variants.append(variant)
            variant = source
    except UnreadableError as error:
        if definition.kind == "test":  # it builds nothing, so nothing hides behind it
            return Rendering()
        line = error.unreadable.line
        logic = repr_digest(template_logic(source.sql), job and replace(job, text=""), definition.target)
        return Rendering(
            unreadable=replace(error.unreadable, line=line and variant.file_line(line)), logic=logic
        )
    return Rendering(tuple(dict.fromkeys(variants)), skipped=tuple(dict.fromkeys(skipped)))


def _replies(
    sandbox: Sandbox, definition: Definition, source: Variant, job: ScriptJob
) -> Iterator[RenderResult | None]:
    """Each variant's result. None if it is not Jinja: comments, JSON and arrays have braces too."""
    waiting: list[tuple[str, ...]] = [()]
    seen: set[str] = set()
    for count, assumed in enumerate(waiting):
        if count == MAX_VARIANTS:
            reason = f"its SQL depends on the value of `{assumed[-1]}`, among many others"
            raise UnreadableError(definition.file, reason, SET_VARIABLE)
        reply = sandbox.run(replace(job, assumed=assumed))
        failure = reply.failure
        if failure and (_SURELY_JINJA if failure.is_syntax else _BRACES).search(without_comments(source.sql)):
            raise UnreadableError(definition.file, failure.reason, failure.remedy, failure.line)
        yield None if failure else reply
        waiting += [(*assumed, condition) for condition in reply.undecided if condition not in seen]
        seen.update(reply.undecided)


def _untaken(reply: RenderResult, source: Variant) -> Iterator[Skipped]:
    """The branches not rendered. Of one that another variant renders, only the condition is skipped."""
    what, remedy = "a branch of the template that other parameters would take", SET_VARIABLE
    for branch in reply.untaken:
        code = repr_digest(branch.key, "" if branch.is_undecided else (branch.value, branch.code))
        yield Skipped(what=what, digest=code, line=source.file_line(branch.line or 1), remedy=remedy)
