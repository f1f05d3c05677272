"""Generic tests and keys: what dbt asks of a relation's columns, each as a query that must bind."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from callisto_dagster.repo.dbt.node import Node, resolve_config
from callisto_dagster.repo.dbt.project import DbtProject
from callisto_dagster.repo.dbt.usage import literals
from callisto_dagster.repo.sandbox.dbt_objects import quote, relation_sql
from callisto_dagster.repo.yaml_file import Entry, entries, entry, listed

# The arguments of dbt's, dbt_utils' and dbt_expectations' tests that hold columns or expressions.
_OF_SUBJECT = (
    "column_name", "combination_of_columns", "group_by_columns", "compare_columns", "lower_bound_column",
    "upper_bound_column", "partition_by", "from_condition", "column_A", "column_B", "row_condition",
    "group_by", "date_col", "timestamp_column", "where",
)  # fmt: skip
_OF_OTHER = ("field", "to_condition", "compare_columns", "compare_expression", "compare_group_by")
_SETTINGS = frozenset(
    {
        "name",
        "test_name",
        "description",
        "config",
        "arguments",
        "severity",
        "tags",
        "enabled",
        "where",
        "limit",
    }
    | {
        "warn_if",
        "error_if",
        "fail_calc",
        "store_failures",
        "store_failures_as",
        "meta",
        "database",
        "schema",
        "alias",
    }
)
_RELATION_CALL = re.compile(r"\s*(ref|source|var|env_var)\s*\(.*\)\s*", re.DOTALL)


@dataclass(frozen=True)
class Check:
    name: str
    subject: Node
    file: str
    line: int
    column: str | None  # as SQL
    queries: list[str]  # select the columns that it is known to read
    keys: list[str]
    reads: list[str]  # what it selects from its subject
    template: str | None = None  # a call of the test's own macro, where the project has it


def checks_of(project: DbtProject, node: Node) -> Iterator[Check]:
    if node.relation is None:
        return
    table = relation_sql(node.relation, project.dialect)
    for holder in (node.properties, *entries(node.properties.get("columns"))):
        column = None if holder is node.properties else str(holder["name"])
        if column and holder.get("quote") is True:
            column = quote(column, project.dialect)
        for test in (*listed(holder.get("tests")), *listed(holder.get("data_tests"))):
            if check := _generic(project, node, table, column, test, holder.line):
                yield check
    yield from _keys(node, table)


def _keys(node: Node, table: str) -> Iterator[Check]:
    if node.materialization not in ("table", "incremental"):
        return
    settings = ["cluster_by", "partition_by"]
    if node.materialization == "incremental" and node.config.get("incremental_strategy") not in (
        "append",
        "insert_overwrite",
        "microbatch",
    ):
        settings += ["unique_key", "merge_update_columns"]
    for setting in settings:
        written = node.config.get(setting)
        columns = [
            str(item) for item in listed(written.get("field") if isinstance(written, dict) else written)
        ]
        if columns := [
            column for column in columns if column and not column.upper().startswith("_PARTITION")
        ]:
            column = columns[0] if len(columns) == 1 else None
            yield Check(setting, node, node.file, node.line, column, [_select(columns, table)], [], columns)


def _generic(
    project: DbtProject, node: Node, table: str, column: str | None, test: object, line: int
) -> Check | None:
    name, written = _named(test)
    arguments = {key: value for key, value in written.items() if key not in _SETTINGS}
    arguments |= entry(written.get("arguments")) | ({"column_name": column} if column else {})
    settings = {key: written[key] for key in ("enabled", "where") if key in written} | entry(
        written.get("config")
    )
    folders = node.package.property_files[node.properties_path][0].parts[:-1]
    stand_in = Node(
        kind="test", package=node.package, name=name, path="", fqn=[node.package.name, *folders, name]
    )
    stand_in.properties["config"] = settings
    stand_in.config = resolve_config(project, stand_in)
    if not stand_in.enabled or not name or "not_exist" in name or "not_contain" in name:
        return None

    known = {**arguments, "where": settings.get("where")}
    other = next((str(known[key]) for key in ("to", "compare_model") if key in known), "")
    keys = literals(other).keys[:1]
    reads = _expressions(name, known)
    queries = [_select(reads, table)]
    if keys and (relation := project.relations.get(keys[0])):
        queries.append(_select(_texts(known, _OF_OTHER), relation_sql(relation, project.dialect)))
    return Check(
        name,
        node,
        node.package.label + node.properties_path,
        test.line if isinstance(test, Entry) else line,
        None if arguments.get("column_name") is None else str(arguments["column_name"]),
        queries,
        keys,
        reads,
        _template(project, name, arguments),
    )


def _named(test: object) -> tuple[str, Entry]:
    if not isinstance(test, dict):
        return str(test), Entry()
    if "test_name" in test:
        return str(test["test_name"]), entry(test)
    name, arguments = next(iter(test.items()), ("", None))
    return name, entry(arguments)


def _expressions(name: str, arguments: dict[str, Any]) -> list[str]:
    found = _texts(arguments, _OF_SUBJECT)
    if name.endswith("expression_is_true") and (expression := _texts(arguments, ("expression",))):
        found.append(f"{arguments.get('column_name') or ''} {expression[0]}")
    if name.endswith("recency"):
        found += _texts(arguments, ("field",))
    if "compound_columns" in name or "multicolumn" in name or "select_column_values" in name:
        found += _texts(arguments, ("column_list",))
    return found


def _texts(arguments: dict[str, Any], keys: tuple[str, ...]) -> list[str]:
    values = [value for key in keys for value in listed(arguments.get(key))]
    # `__name__` is the custom for a filter that a macro fills in.
    return [
        text
        for text in values
        if isinstance(text, str) and text and "{{" not in text and not text.startswith("__")
    ]


def _select(expressions: list[str], table: str) -> str:
    return "select " + "\n, ".join(expressions or ["1"]) + f"\nfrom {table}"


def _template(project: DbtProject, name: str, arguments: dict[str, Any]) -> str | None:
    package, _, short = name.rpartition(".")
    if f"test_{short}" not in project.scope.macros.get(package or project.name, {}) or package.startswith(
        "dbt_"
    ):
        return None
    given = "".join(f", {key}={_jinja(value)}" for key, value in arguments.items())
    return f"{{{{ {package}{'.' if package else ''}test_{short}(model=this{given}) }}}}"


def _jinja(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_jinja, value))}]"
    if isinstance(value, str) and _RELATION_CALL.fullmatch(value):
        return value
    return f"render({value!r})" if isinstance(value, str) else repr(value)
