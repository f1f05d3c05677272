"""Finds what may shape data and is in no model's SQL: profiles, package versions, uncalled macros."""

import re
from collections.abc import Iterator, Sequence

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.project.dependencies import wanted_in
from callisto_dagster.readers.dbt.project.graph import RefGraph
from callisto_dagster.readers.dbt.project.package import DEPENDENCY_FILES, LOCK_FILE, PROJECT_FILE
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.project.releases import is_wanted
from callisto_dagster.readers.dbt.search.mentions import is_reached, is_used
from callisto_dagster.readers.dbt.templates.usage import template_logic
from callisto_dagster.readers.part import UnreadableError
from callisto_dagster.readers.sandbox.messages import PROVIDE_PACKAGE
from callisto_dagster.readers.yaml_file import read_yaml

SELECTORS_FILE = "selectors.yml"

# dbt itself calls these to build tables, so a project's own version runs though no model names it.
_CALLED_BY_DBT = re.compile(
    r"""(?:\w+?__)?(?:
      (?:get_)?create_(?:table|view|materialized_view|dynamic_table)_as(?:_sql)? | create_or_replace_\w+
    | get_(?:\w+_)?merge_\w+ | get_incremental_\w+_sql | get_insert_into_sql | get_(?:grant|revoke)_sql
    | (?:build_)?snapshot_(?:\w+_strategy|\w*table|merge_sql|hash_arguments|get_time|string_as_time)
    | post_snapshot | (?:create|reset)_csv_table | load_csv_rows | (?:drop|truncate|rename)_relation
    | process_schema_changes | sync_column_schemas | alter_column_type | alter_relation_add_remove_columns
    | apply_grants | run_hooks | should_full_refresh | drop_schema)""",
    re.VERBOSE,
)
# A macro that no model calls can still be run with `dbt run-operation`.
_RUNS_SQL = re.compile(
    r"(?i)\b(?:run_query|statement)\s*\(|\badapter\.(?:drop|rename|execute|create|truncate)"
)
_DISPATCHED = re.compile(r"[a-z]+__\w+")
_MAJOR = re.compile(r"[1-9]\d*|0\.\d+")


def unrendered_code(selections: Sequence[NodeSelection], path: str) -> Iterator[Skipped]:
    for selection in selections:
        project = selection.graph.project
        name = path.removeprefix(project.root.root) if path.startswith(project.root.root) else ""
        if path == (project.own_target.file or project.root.root + PROJECT_FILE) or name == PROJECT_FILE:
            what = f"the target of the dbt project `{project.name}`"
            remedy = "Both sides were read with the base's. Check where its tables move."
            yield Skipped(what=what, digest=repr_digest(path, project.own_target.place), remedy=remedy)
        if name in (PROJECT_FILE, "vars.yml"):
            yield from _variables_of_packages(project)
        elif name == SELECTORS_FILE:
            yield from _selectors(project, path)
        if path in selection.alternatives:
            yield Skipped(
                what="a version of a model that other variables or targets put in its place",
                digest=repr_digest(template_logic(selection.alternatives[path])),
                remedy="Set production's `variables` and `dbt_target` for this repository.",
            )
        yield from _packages(selection.graph, path)
    yield from _uncalled_code([selection.graph.project for selection in selections], path)


def _selectors(project: DbtProject, path: str) -> Iterator[Skipped]:
    try:
        selectors = read_yaml(project.root.tree, path).get("selectors")
    except UnreadableError:
        selectors = [{"definition": project.root.tree.files[path]}]
    for selector in selectors if isinstance(selectors, list) else ():
        if isinstance(selector, dict):
            content = [selector.get(key) for key in ("name", "definition", "default")]
            what = "a selector, which decides what a job builds,"
            yield Skipped(what=what, digest=repr_digest(content), only_if_lost=not selector.get("default"))


def _packages(graph: RefGraph, path: str) -> Iterator[Skipped]:
    """The versions of packages that we lack: the exact one if their models are read, else the major one."""
    project = graph.project
    for package in project.packages.values():
        file = path.removeprefix(package.root)
        if package.label or not path.startswith(package.root) or file not in (*DEPENDENCY_FILES, LOCK_FILE):
            continue
        for name, version, wanted in wanted_in(package, file):
            yield from _other_release(project, name, version, wanted.line)
            has_models = name in project.missing
            if not (has_models or (name == "dbt_utils" and is_used(project, "dbt_utils"))):
                continue
            is_read = has_models and _has_unresolved_keys(graph)
            yield Skipped(
                what=f"the version of the package `{name}`, whose code we lack,",
                digest=repr_digest(name, version if is_read else _MAJOR.findall(version)[:1] or version),
                line=wanted.line,
                remedy=PROVIDE_PACKAGE if has_models else "Check its release notes.",
                only_if_lost=True,
            )


def _has_unresolved_keys(graph: RefGraph) -> bool:
    nodes = graph.in_use(graph.resources.all(sources=False))
    return any(graph.find(key) is None for node in nodes if node.kind != "test" for key in node.keys)


def _other_release(project: DbtProject, name: str, version: str, line: int) -> Iterator[Skipped]:
    """A package that was read in another release than this side asks for."""
    used = project.packages.get(name) or project.packages.get(name.removeprefix("dbt_"))
    if used is None or not used.label or name == "dbt_utils" or is_wanted(used.version, version):
        return
    has_models = any(used.files("model", ".sql"))
    yield Skipped(
        what=f"the version of the package `{used.name}`, of which we have another release,",
        digest=repr_digest(used.name, version if has_models else _MAJOR.findall(version)[:1] or version),
        line=line,
        remedy="Put both releases in the folder named by `dbt_packages`.",
    )


def _variables_of_packages(project: DbtProject) -> Iterator[Skipped]:
    if not project.missing:
        return
    for name, value in project.scope.variables[project.name].items():
        if name not in project.missing and not is_reached(project, name):
            what = f"the variable `{name}`, which only a package that we lack can read,"
            yield Skipped(what=what, digest=repr_digest(name, value), remedy=PROVIDE_PACKAGE)


def _uncalled_code(projects: Sequence[DbtProject], path: str) -> Iterator[Skipped]:
    """Macros and functions that no model calls, but that dbt, a package or an operator may."""
    users = [
        (project, macros)
        for project in projects
        for package in project.packages.values()
        if (macros := package.macros_by_file.get(path))
    ]
    for name, text in users[0][1].items() if users else ():
        if name.startswith(("test_", "materialization__")) or "__test_" in name:
            continue
        code = repr_digest(name, template_logic(text), users[0][0].symbols.usage(text).digest)
        if _CALLED_BY_DBT.fullmatch(name):
            yield Skipped(what=f"the macro `{name}`, which dbt itself calls to build tables,", digest=code)
        elif any(is_reached(project, name) for project, _ in users):
            continue
        elif _DISPATCHED.fullmatch(name) and any(project.missing for project, _ in users):
            what = f"the macro `{name}`, which a package that we lack may call,"
            yield Skipped(what=what, digest=code, remedy=PROVIDE_PACKAGE)
        elif _RUNS_SQL.search(text):
            what = f"the macro `{name}`, which runs SQL of its own,"
            yield Skipped(what=what, digest=code, only_if_lost=True)
    for project in projects:
        for function in project.functions.values():
            is_here = path == function.file or path in project.function_properties
            if is_here and not is_reached(project, function.name):
                what = f"the function `{function.name}`, which no model calls,"
                yield Skipped(what=what, digest=function.digest, only_if_lost=True)
