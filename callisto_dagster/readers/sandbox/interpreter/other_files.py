"""The statements that use another file. Jinja itself compiles and runs that file."""

from collections.abc import Iterable
from typing import Any

from jinja2 import TemplateNotFound, TemplateRuntimeError, nodes
from jinja2.environment import TemplateModule
from jinja2.utils import missing

from callisto_dagster.readers.sandbox.interpreter.expressions import evaluate
from callisto_dagster.readers.sandbox.interpreter.output import Buffer
from callisto_dagster.readers.sandbox.interpreter.scope import TemplateScope


def include(node: nodes.Include, scope: TemplateScope) -> None:
    try:
        template = scope.run.environment.get_or_select_template(evaluate(node.template, scope))
    except TemplateNotFound:
        if node.ignore_missing:
            return
        raise
    context = template.new_context(_visible(scope), True) if node.with_context else template.new_context()
    _write(template.root_render_func(context), scope.output, node.lineno)


def import_module(node: nodes.Import, scope: TemplateScope) -> None:
    scope.variables[node.target] = _module(node, scope)


def import_names(node: nodes.FromImport, scope: TemplateScope) -> None:
    module = _module(node, scope)
    for imported in node.names:
        name, alias = imported if isinstance(imported, tuple) else (imported, imported)
        place = f"the template {module.__name__!r} (imported on line {node.lineno})"
        problem = f"{place} does not export the requested name {name!r}"
        scope.variables[alias] = getattr(module, name, scope.run.environment.undefined(problem, name=name))


def _module(node: nodes.Import | nodes.FromImport, scope: TemplateScope) -> TemplateModule:
    template = scope.run.environment.get_template(evaluate(node.template, scope))
    return template.make_module(_visible(scope), True) if node.with_context else template.module


def extend(node: nodes.Extends, scope: TemplateScope) -> None:
    """What the template writes from here on is dropped, and the other file is written at its end."""
    run = scope.run
    if run.extended:
        raise TemplateRuntimeError("extended multiple times")
    run.extended, scope.output = run.environment.get_template(evaluate(node.template, scope)), Buffer()
    for name, block in run.extended.blocks.items():
        run.context.blocks.setdefault(name, []).append(block)


def write_extended(scope: TemplateScope, output: Buffer) -> None:
    if extended := scope.run.extended:
        _export(scope)
        _write(extended.root_render_func(scope.run.context), output, scope.position.line or 1)


def write_block(node: nodes.Block, scope: TemplateScope) -> None:
    context = scope.run.context
    if scope.run.extended and scope.outer is None:
        return
    versions = context.blocks[node.name]
    if node.required and len(versions) == 1:
        raise TemplateRuntimeError(f"Required block {node.name!r} not found")
    _export(scope)
    seen = context.derived(scope.variables) if node.scoped else context
    _write(versions[0](seen), scope.output, node.lineno)


def _export(scope: TemplateScope) -> None:
    """Blocks see the variables of the template's top level."""
    if scope.outer:
        _export(scope.outer)
    else:
        scope.run.context.vars.update(_defined(scope))


def _visible(scope: TemplateScope) -> dict[str, Any]:
    return {**scope.run.context.get_all(), **_defined(scope)}


def _defined(scope: TemplateScope) -> dict[str, Any]:
    return {name: value for name, value in scope.variables.items() if value is not missing}


def _write(pieces: Iterable[str], output: Buffer, line: int) -> None:
    for piece in pieces:
        output.write(piece, line)
