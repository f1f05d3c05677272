"""Finds a tree's SQLMesh projects, and accounts for each of their files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from posixpath import basename, splitext

from msgspec.structs import replace

from callisto_dagster.model.code import ReadOptions, Rendering, Skipped
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dataframe.python.sources import PythonSources
from callisto_dagster.readers.dialects import Dialects
from callisto_dagster.readers.part import Item, Part, UnreadableError, prerendered, read_text, refused, skim
from callisto_dagster.readers.patterns import PathFilter
from callisto_dagster.readers.projects import refusals
from callisto_dagster.readers.sandbox.client import Sandbox
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.readers.sqlmesh import checks, inputs
from callisto_dagster.readers.sqlmesh.config import FILES, SqlMeshConfig, read_config
from callisto_dagster.readers.sqlmesh.macros.project_macros import ProjectMacros
from callisto_dagster.readers.sqlmesh.model_file import blocks_in
from callisto_dagster.readers.sqlmesh.models import SqlModel, models_in
from callisto_dagster.readers.sqlmesh.project import SqlMeshProject, failed
from callisto_dagster.readers.sqlmesh.tokens import SqlMeshError

_OWN_FILES = re.compile(
    r"(?:models|macros)/.*\.(?:sql|py)|(?:audits|metrics)/.*\.sql|(?:linter|signals)/.*\.py|tests/(?:.*/)?test[^/]*\.ya?ml"
    r"|(?:external_models|schema|external_models/.*)\.yaml|(?:config|sqlmesh)\.ya?ml|config\.py"
)
_MODEL = re.compile(r"(?im)^[ \t]*MODEL\s*\(")
_CONFIG_SIGN = re.compile(r"\bmodel_defaults\b|\bimport sqlmesh|\bfrom sqlmesh")


@dataclass
class _SqlMeshPart(Part):
    projects: dict[str, SqlMeshProject] = field(default_factory=dict)  # by root
    pieces: dict[str, list[Skipped]] = field(default_factory=lambda: defaultdict(list))  # by file
    rules: dict[str, str] = field(default_factory=dict)  # why a file is ignored


class SqlMeshReader:
    def __init__(self, options: ReadOptions, sandbox: Sandbox, dialects: Dialects) -> None:
        self._options, self._sandbox, self._dialects = options, sandbox, dialects
        self._selection = PathFilter(options.include, options.exclude)

    def claims(self, tree: Tree) -> Collection[str]:
        return [path for _, paths in self._projects(tree) for path in paths]

    def _projects(self, tree: Tree) -> Iterator[tuple[str, list[str]]]:
        """Each project's root and files. One that wraps a dbt project is left to dbt's reader."""
        configs = [path for path in tree.files if path.endswith(FILES) and basename(path) in FILES]
        with_models = (
            {path[: f"/{path}".index("/models/")] for path in tree.files if "/models/" in f"/{path}"}
            if configs
            else set()
        )
        for root in sorted({path.removesuffix(basename(path)) for path in configs} & with_models):
            inside = sorted(path for path in tree.files if path.startswith(root))
            paths = [path for path in inside if _OWN_FILES.fullmatch(path, len(root))]
            models = [path for path in paths if path.startswith(f"{root}models/") and path.endswith(".sql")]
            if f"{root}dbt_project.yml" in tree.files or not any(map(self._selection, paths)):
                continue
            is_stated = any(
                _CONFIG_SIGN.search(skim(tree, root + name)) for name in FILES if root + name in tree.files
            )
            if is_stated or any(_MODEL.search(skim(tree, path)) for path in models[:3]):
                yield root, paths

    def read(self, tree: Tree, paths: Collection[str], base: Part | None) -> Part:
        part, owned = _SqlMeshPart(), set(paths)
        part.skipped = part.pieces.__getitem__
        for root, claimed in self._projects(tree) if paths else ():
            earlier = base if isinstance(base, _SqlMeshPart) else _SqlMeshPart()
            before, files = earlier.projects.get(root), [path for path in claimed if path in owned]
            config = self._config(tree, root, part) or (before.config if before else SqlMeshConfig())
            if base and not before and not _runs_statements(config):
                part.pieces.update({root + name: [] for name in FILES})
            macro_files = [path for path in files if path.startswith(f"{root}macros/")]
            macros = ProjectMacros(tree, macro_files, self._sandbox, before.macros if before else None)
            project = part.projects[root] = SqlMeshProject(
                tree, root, files, config, macros, self._options, before
            )
            self._dialects.note_project(root, project.dialect)
            part.problems += macros.problems
            part.rules |= dict.fromkeys(files, "SQLMesh does not build tables from it")
            items = list(_ProjectReader(project, part, earlier).items())
            part.items += [*items, *refusals(items, "SQLMesh")]
            part.files.update(macro_files)
        part.rules = {path: rule for path, rule in part.rules.items() if path not in part.files}
        part.why_ignored = part.rules.get
        return part

    def _config(self, tree: Tree, root: str, part: _SqlMeshPart) -> SqlMeshConfig | None:
        paths = [root + name for name in FILES if root + name in tree.files]
        part.files.update(paths)
        try:
            configs = [read_config(tree, path, self._options.env) for path in paths]
        except UnreadableError as error:
            part.problems.append(error.unreadable)
            if error.is_malformed:
                part.items.append(refused(error.unreadable.file, "config", error.unreadable, "snowflake"))
            return None
        for path, values in zip(paths, configs, strict=True):
            part.pieces[path] += SqlMeshConfig(values).skipped()
        return SqlMeshConfig({name: value for values in configs for name, value in values.items()})


def _runs_statements(config: SqlMeshConfig) -> bool:
    """The other settings of a new project change nothing that was there."""
    return bool(config.values.get("before_all") or config.values.get("after_all"))


class _ProjectReader:
    def __init__(self, project: SqlMeshProject, part: _SqlMeshPart, base: Part) -> None:
        self._project, self._part, self._base = project, part, base

    def _files(self, folder: str, *suffixes: str) -> list[str]:
        paths = self._project.files(folder, *suffixes)
        self._part.files.update(paths)
        return paths

    def items(self) -> Iterator[Item]:
        project, part = self._project, self._part
        # The file had this name in earlier releases.
        listing = "external_models" if project.files("external_models.yaml", "") else "schema.yaml"
        for path in dict.fromkeys(
            [*self._files(listing, ".yaml"), *self._files("external_models/", ".yaml")]
        ):
            try:
                yield from inputs.external_models(project, path)
            except UnreadableError as error:
                part.problems.append(error.unreadable)
        models: list[SqlModel] = []
        for path in self._files("models/", ".sql"):
            try:
                models += [model for model in list(models_in(project, path)) if model.is_built]
            except (SqlMeshError, UnreadableError) as error:
                yield from self._unread(path, error)
        python = list(self._python_models())
        tables = project.tables = {
            *project.external_columns,
            *(one.target for one in models),
            *(one.definition.target or "" for one in python),
        }
        tables |= project.base.tables if project.base else set()
        yield from (
            Item(replace(one.definition, depends_on=_named(one, tables)), one.render, one.text)
            for one in python
        )
        for model in models:
            if model.properties.kind == "seed":
                part.files.add(inputs.seed_file(model))
                yield inputs.seed(model)
            elif model.properties.kind == "external":
                part.pieces[model.path].append(Skipped(what="an external model", digest=model.logic))
            else:
                yield model.item()
        yield from self._checks(models)

    def _python_models(self) -> Iterator[Item]:
        paths = self._project.files("models/", ".py")
        sources = PythonSources(self._project.tree)
        for path in paths:
            try:
                found = list(inputs.python_models(self._project, sources, path))
            except (UnreadableError, RecursionError):
                found = list(self._unread(path, SqlMeshError("it cannot be read as Python", None, "Fix it.")))
            self._part.files.update([path] if found else [])
            self._part.rules.pop(path)
            yield from found

    def _checks(self, models: list[SqlModel]) -> Iterator[Item]:
        project, part = self._project, self._part
        audits: dict[str, checks.Audit] = {}
        for path in (*self._files("audits/", ".sql"), *self._files("metrics/", ".sql")):
            try:
                blocks = blocks_in(read_text(project.tree, path), project.dialect.dialect)
            except (SqlMeshError, UnreadableError) as error:
                project.has_unread_audits = True
                yield from self._unread(path, error)
                continue
            for block in blocks:
                if block.kind == "metric":
                    found, piece = checks.metric(project, path, block)
                    part.pieces[path].append(piece)
                    yield from found
                elif not (audit := checks.Audit(path, block)).is_set("standalone"):
                    audits[audit.name] = audit
                else:
                    check = project.definition(
                        f"{path}::{audit.name}", "test", audit.name, path, 1, project.dialect
                    )
                    yield checks.custom_audit(project, audit, check, {})
        for model in models:
            yield from checks.model_audits(model, audits)
        by_target = {model.target: model for model in models}
        for path in project.files("tests/", ".yaml", ".yml"):
            part.rules[path] = "it is a test"
            yield from checks.unit_tests(project, path, by_target)

    def _unread(self, path: str, error: SqlMeshError | UnreadableError) -> Iterator[Item]:
        """A file that cannot be read keeps the tables that it had at the base."""
        project, text = self._project, skim(self._project.tree, path)
        logic = f"{without_layout(text)} {project.context_of(text)}"
        rendering = (
            failed(error, path, logic)
            if isinstance(error, SqlMeshError)
            else Rendering(unreadable=error.unreadable, logic=logic)
        )
        earlier = [
            one.definition
            for one in self._base.items
            if one.definition.file == path and one.definition.target
        ]
        whole = project.definition(path, "model", splitext(basename(path))[0], path, 1, project.dialect)
        is_model = path.startswith(f"{project.root}models/")
        if not is_model and rendering.unreadable:  # SQLMesh may refuse the whole project for it
            self._part.problems.append(rendering.unreadable)
        for one in earlier or [
            replace(whole, target=whole.name) if is_model else replace(whole, kind="test")
        ]:
            yield Item(replace(one, fingerprint=logic), prerendered(rendering), text)


def _named(item: Item, tables: set[str]) -> tuple[str, ...]:
    """The tables whose schema and name a model in Python holds."""
    text = item.text.lower()
    named = (table for table in tables if table and ".".join(table.lower().split(".")[-2:]) in text)
    return tuple(sorted(table for table in named if table != item.definition.target))
