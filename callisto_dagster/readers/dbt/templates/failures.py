"""Finds why a rendered dbt template cannot be used: a broken `ref`, an undefined or misplaced macro."""

import re

import sqlglot
from sqlglot import exp

from callisto_dagster.model.cache import cache_key
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.units import plural
from callisto_dagster.readers.dbt.project.graph import RefGraph, called
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.search.mentions import is_used
from callisto_dagster.readers.dbt.templates.queries import needs_real_values
from callisto_dagster.readers.sandbox.messages import (
    OPAQUE_PREFIX,
    PROVIDE_PACKAGE,
    USE_MANIFEST,
    Failure,
    RenderResult,
)
from callisto_dagster.sql import parse

# The adapters whose macros we know, and the first word of each macro that they or dbt 1.11 define.
_SURVEYED = (
    "athena", "bigquery", "databricks", "duckdb", "postgres", "redshift", "snowflake", "spark", "trino",
)  # fmt: skip
_FIRST_WORDS = """
adapter add after alter any apply array assert backup batch before bigframes bigquery bool bq build cache
call can cast check clone cluster clustered collect column columns comment concat convert copy create
current databricks date dateadd datediff dates dbt ddl declare default delete describe diff dist dml drop
duckdb dynamic end enforced env equals escape except execute existing external fetch file flight format
formatted function generate get grant handle has hash hive iceberg in incremental information insert
interactive intersect is last length liquid list listagg load location log make materialized may merge
metric noop normalize on optimize optional options parse partition persist position post postgres predicate
process properties py qualify quote refresh register relation remove rename render replace reset resolve
restore right row run safe safely scalar set should show snapshot snowflake sort source spark split sql
stage statement store strategy streaming string submit support sync table tblproperties truncate try type
unique unset unsupported update use validate validation wrap write
""".split()  # noqa: SIM905
_UNKNOWN_FILTER = re.compile(r"No filter named '(\w+)'")


def failure_in(
    graph: RefGraph, node: DbtNode, reply: RenderResult, is_forced: bool = False
) -> Failure | None:
    """The most telling reason why the result cannot be used, if there is one."""
    project = graph.project
    return (
        _missing_reference(graph, node, reply, is_forced)
        or _newly_undefined(project, reply)
        or reply.failure
        or _misplaced(project, reply)
        or _runs_statements(node, reply)
        or needs_real_values(reply, project.dialect)
        or _miscalled(project, reply)
    )


def _runs_statements(node: DbtNode, reply: RenderResult) -> Failure | None:
    """Queries are followed into a SELECT only, and not into `on-run-start` or `on-run-end`."""
    if node.kind == "operation" and (reply.queries or reply.statements):
        return Failure("it queries the warehouse while it compiles", "Review it yourself.")
    return None


def _missing_reference(
    graph: RefGraph, node: DbtNode, reply: RenderResult, is_forced: bool
) -> Failure | None:
    """A `ref` or `source` that the change breaks. One that was unresolved at the base too is left alone."""
    project, base = graph.project, graph.base
    if base is None:
        return None
    for key in reply.keys:
        # The variable that takes a branch may well enable the models that the branch reads.
        if key in node.keys and node.kind != "test" and not graph.resources.may_differ(node.handle):
            continue  # It read the same at the base.
        found = graph.find(key)
        if found and (is_forced or not found.enabled_by or not _newly_reads_disabled(base, node, key)):
            continue
        before = base.find(key)
        if before is None and any(reader.kind != "test" for reader in base.readers(key)):
            continue
        kind, package, table, *_ = key.split(":")
        name, lines = called(key), enumerate(node.text.split("\n"), 1)
        line = next((at for at, text in lines if f"{kind}(" in text and table in text), None)
        fate = "is not declared" if kind == "source" else "does not exist or is disabled"
        reason = f"its `{kind}` names {code(name)}, which {fate}"
        was_there = before is not None
        if node.enabled_by or (found and found.enabled_by and (before is None or before.enabled_by)):
            return Failure(reason, "Set production's `variables` for this repository.", line)
        if not was_there and (project.missing or (kind == "ref" and package not in ("", *project.packages))):
            continue
        if was_there and project.may_have_gained_models:
            reason = f"`{name}` is gone from the project, and may have moved to a package that changes too"
            return Failure(reason, PROVIDE_PACKAGE, line)
        certain = was_there or not project.has_problems
        return Failure(reason, "Restore it, or change the reference.", line, certain=certain)
    return None


def _newly_reads_disabled(base: RefGraph, node: DbtNode, key: str) -> bool:
    """Whether an enabled node starts to read this one, which is disabled unless a variable says otherwise."""
    if node.enabled_by:
        return False
    before = base.find(key)
    return not (before and before.enabled_by and any(not reader.enabled_by for reader in base.readers(key)))


def _miscalled(project: DbtProject, reply: RenderResult) -> Failure | None:
    for name, written in project.scope.functions.items():
        if allowed := project.functions[name].arguments:
            for given in _argument_counts(reply.text, written, project.dialect):
                if given not in allowed:
                    takes = " to ".join(map(str, dict.fromkeys((allowed[0], allowed[-1]))))
                    reason = f"it calls {code(name)} with {plural(given, 'argument')}, and that takes {takes}"
                    return Failure(reason, "Change the call with the function.", certain=True)
    return None


def _misplaced(project: DbtProject, reply: RenderResult) -> Failure | None:
    if not reply.opaque:
        return None
    key = cache_key("misplaced macro", reply.text, project.dialect)
    if project.options.cache.remember(key, bool, lambda: _has_misplaced_macro(reply.text, project.dialect)):
        names = ", ".join(map(code, list(dict.fromkeys(reply.opaque))[:3]))
        return Failure(f"an unknown macro writes more than one expression of it: {names}", PROVIDE_PACKAGE)
    return None


def _newly_undefined(project: DbtProject, reply: RenderResult) -> Failure | None:
    """A macro or filter that is undefined and new. One that the base uses too must be defined elsewhere."""
    base = project.base
    if base is None:
        return None
    failure = reply.failure
    if failure and (found := _UNKNOWN_FILTER.search(failure.reason)) and not is_used(base, found[1]):
        reason = f"it uses the filter `{found[1]}`, which dbt does not have"
        return Failure(reason, "Fix the template.", failure.line, certain=True)
    for name in reply.opaque:
        # The macro of a package is called with the package's name.
        if "." not in name and not is_used(base, name):
            reason = f"it calls the macro {code(name)}, which the project does not define"
            if _may_be_defined_elsewhere(project, name):
                return Failure(reason, f"If dbt or its adapter does: {USE_MANIFEST}")
            return Failure(reason, "Define it, or fix the name.", certain=True)
    return None


def _may_be_defined_elsewhere(project: DbtProject, name: str) -> bool:
    return (
        "__" in name
        or name.strip("_").partition("_")[0].lower() in _FIRST_WORDS
        or project.target.values["type"] not in _SURVEYED
        or bool(project.scope.package_versions)
        or ".gitmodules" in project.root.tree.files
        or project.has_problems
    )


def _has_misplaced_macro(sql: str, dialect: str) -> bool:
    """Whether an opaque macro stands outside an expression, where it might write columns or clauses."""
    if OPAQUE_PREFIX not in sql:  # its result was dropped, or is in a comment
        return False
    try:
        trees = [tree for tree in sqlglot.parse(sql, dialect=None if dialect == "ansi" else dialect) if tree]
    except (sqlglot.errors.SqlglotError, RecursionError):
        return True
    if not all(isinstance(tree, exp.Query) for tree in trees):
        return True
    nodes = (node for tree in trees for node in tree.find_all(exp.Anonymous, exp.Identifier, exp.Literal))
    for node in nodes:
        if OPAQUE_PREFIX in node.name.lower():
            is_call = isinstance(node, exp.Anonymous) and node.name.lower().startswith(OPAQUE_PREFIX)
            is_column_list = isinstance(node.parent, exp.Select) and node.arg_key == "expressions"
            is_table = (
                isinstance(node.parent, exp.Table | exp.From | exp.Join | exp.Lateral)
                and node.arg_key == "this"
            )
            if not isinstance(node, exp.Literal) and (not is_call or is_column_list or is_table):
                return True
    return False


def _argument_counts(sql: str, function: str, dialect: str) -> set[int]:
    """How many arguments the calls of a function have."""
    if function not in sql:
        return set()
    trees = (statement.tree for statement in parse(sql, dialect).statements)
    calls = (call for tree in trees for call in tree.find_all(exp.Anonymous))
    return {len(call.expressions) for call in calls if call.name.lower() == function.lower()}
