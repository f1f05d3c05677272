"""The tables of a project that no SQL of its own builds: external models, seeds and models in Python."""

import ast
from collections.abc import Iterator
from posixpath import dirname, join, normpath

import yaml
from msgspec.structs import replace

from callisto_dagster.model.code import DeclaredColumn, Rendering, Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import column_name, last_part
from callisto_dagster.model.traversal import reachable
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dbt.seed import seed_rows, seed_values
from callisto_dagster.readers.lines import at_line
from callisto_dagster.readers.part import Item, UnreadableError, prerendered, read_text
from callisto_dagster.readers.sqlmesh.macros.builtins import in_sql
from callisto_dagster.readers.sqlmesh.models import SqlModel
from callisto_dagster.readers.sqlmesh.project import SqlMeshProject
from callisto_dagster.readers.yaml_file import entries, entry, load_documents

_ONLY_DESCRIBE = (
    "owner",
    "description",
    "column_descriptions",
    "tags",
    "cron",
    "grain",
    "grains",
    "audits",
    "stamp",
)


def external_models(project: SqlMeshProject, path: str) -> Iterator[Item]:
    """Each table that the file lists. Raises UnreadableError."""
    try:
        listed = entries(next(iter(load_documents(read_text(project.tree, path))), None))
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UnreadableError(path, "the YAML cannot be read", "Fix the file.") from error
    dialect = project.dialect.dialect
    for one in listed:
        if str(one.get("gateway") or project.config.gateway).lower() != project.config.gateway:
            continue
        target = project.table(str(one["name"]), dialect)
        columns = tuple(
            DeclaredColumn(column_name(name.strip('"'), name[:1] == '"', dialect), str(type), one.line)
            for name, type in entry(one.get("columns")).items()
        )
        project.external_columns[target] = columns
        source = project.definition(
            f"{project.root}::{target}", "source", last_part(target), path, one.line, project.dialect
        )
        yield Item(replace(source, target=target, columns=columns), prerendered(Rendering()))
        if statements := _alterations(project, target, str(one["name"])):
            script = replace(source, id=f"{source.id}::altered", kind="script", fingerprint=statements)
            yield Item(script, prerendered(Rendering((at_line(statements, one.line),))), statements)


def _alterations(project: SqlMeshProject, target: str, written: str) -> str:
    """An edit to the list of columns says that the table has changed, so it is read as an ALTER TABLE."""
    earlier = project.base.external_columns.get(target) if project.base else None
    before, after = (
        {one.name: one.type for one in side or ()} for side in (earlier, project.external_columns[target])
    )
    dialect, actions = project.dialect.dialect, []
    for name in before | after if before and after else ():
        column = in_sql(name, dialect)
        if name not in after:
            actions.append(f"DROP COLUMN IF EXISTS {column}")
        elif name not in before:
            actions.append(f"ADD COLUMN IF NOT EXISTS {column} {after[name]}")
        elif str(before[name]).lower() != str(after[name]).lower():
            actions.append(f"ALTER COLUMN {column} SET DATA TYPE {after[name]}")
    return "\n".join(f"ALTER TABLE {written} {action};" for action in actions)


def seed_file(model: SqlModel) -> str:
    written = model.properties.text("path").replace("\\", "/")
    is_from_root = written.startswith("$root/")
    return normpath(
        join(model.project.root if is_from_root else dirname(model.path), written.removeprefix("$root/"))
    )


def seed(model: SqlModel) -> Item:
    tree, path, declared = model.project.tree, seed_file(model), model.properties.columns
    definition = replace(
        model.definition,
        kind="seed",
        fingerprint=repr_digest(
            model.logic, model.target, path, tree.files.get(path), model.properties.delimiter
        ),
    )
    if path not in tree.files:
        why = Unreadable(model.path, f"its file {code(path)} is missing", "Add it.", model.block.line)
        was_there = model.project.base is not None and path in model.project.base.tree.files
        return Item(
            definition, prerendered(Rendering(broken=why) if was_there else Rendering(unreadable=why))
        )
    try:
        header = seed_rows(tree, path, path, model.properties.delimiter, limit=1)[0]
    except UnreadableError as error:
        return Item(definition, prerendered(Rendering(unreadable=error.unreadable)))
    found = tuple(DeclaredColumn(column_name(name.strip(), False, model.dialect), None, 1) for name in header)

    def render(_: object) -> Rendering:
        if missing := [
            one for one in declared if one.name.strip('"').lower() not in {other.name for other in found}
        ]:
            reason = f"it declares the column {code(missing[0].name)}, which {code(path)} lacks"
            return Rendering(broken=Unreadable(model.path, reason, "Mend one of the two.", missing[0].line))
        try:
            values = seed_values(found, seed_rows(tree, path, path, model.properties.delimiter)[1:])
        except UnreadableError as error:
            return Rendering(unreadable=error.unreadable)
        return Rendering(seed_values=values, skipped=model.unread_statements)

    return Item(replace(definition, columns=declared or found), render)


def python_models(project: SqlMeshProject, sources: PythonSources, path: str) -> Iterator[Item]:
    """Each function with `@model`. Its code is not followed, so it is unread when edited or reached."""
    module = sources.module(path)
    if module is None:
        raise UnreadableError(path, "it is not valid Python", "Fix it.")
    calls = [
        one for node in ast.walk(module) if isinstance(node, ast.FunctionDef) for one in node.decorator_list
        if isinstance(one, ast.Call) and ast.unparse(one.func).rpartition(".")[2] == "model"
    ]  # fmt: skip
    used = list(reachable([path], lambda one: _imported(sources, one))) if calls else []
    text = "\n".join(map(sources.text, used))
    logic = repr_digest([_logic(sources.module(one)) for one in used], project.context_of(text))
    for number, call in enumerate(calls):
        given = [*call.args[:1], *(one.value for one in call.keywords if one.arg == "name")]
        name = getattr(given[0], "value", None) if given else None
        is_named = isinstance(name, str) and "@" not in name
        target = project.table(str(name), project.dialect.dialect) if is_named else None
        own = last_part(target) if target else path.rpartition("/")[2].removesuffix(".py")
        definition = project.definition(
            f"{path}::{target or number}",
            "model" if target else "test",
            own,
            path,
            call.lineno,
            project.dialect,
        )
        why = Unreadable(
            path, "it is a model in Python, whose logic is not followed", "Review it yourself.", call.lineno
        )
        yield Item(
            replace(definition, target=target, fingerprint=logic),
            prerendered(Rendering(unreadable=why, logic=logic)),
            text,
        )


def _imported(sources: PythonSources, path: str) -> Iterator[str]:
    for node in ast.walk(sources.module(path) or ast.Pass()):
        names = [one.name for one in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        if isinstance(node, ast.ImportFrom):
            package = "." * node.level + (node.module or "")
            names = [package, *(f"{package}.{name}" if node.module else package + name for name in names)]
        yield from filter(None, (sources.find_module(name, path) for name in names))


def _logic(node: object) -> object:
    """A syntax tree without docstrings, and without the arguments of `@model` that only describe it."""
    if isinstance(node, list):
        return [
            _logic(one)
            for one in node
            if not (isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant))
        ]
    if not isinstance(node, ast.AST):
        return node
    fields = dict(ast.iter_fields(node))
    if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "model":
        fields["keywords"] = [one for one in node.keywords if one.arg not in _ONLY_DESCRIBE]
    return type(node).__name__, list(map(_logic, fields.values()))
