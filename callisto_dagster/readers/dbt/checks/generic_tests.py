"""Works out which columns each generic test reads. Its SQL is written later, and only if needed."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from callisto_dagster.readers.dbt.project.node import DbtNode, resolve_config
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.templates.usage import literals
from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sandbox.dbt_objects import quote
from callisto_dagster.readers.yaml_file import Entry, entry, listed

# The arguments of the well-known tests that hold columns or expressions.
_OF_ANY_TEST = ("column_name", "where")
_OF_SUBJECT = (
    *_OF_ANY_TEST, "combination_of_columns", "group_by_columns", "compare_columns", "lower_bound_column",
    "upper_bound_column", "partition_by", "from_condition", "column_A", "column_B", "row_condition",
    "group_by", "date_col", "timestamp_column", "where_expression", "dimensions", "event_timestamp_column",
    "update_timestamp_column",
)  # fmt: skip
_OF_OTHER = ("field", "to_condition", "compare_columns", "compare_expression", "compare_group_by")
_WELL_KNOWN = re.compile(
    r"unique|not_null|accepted_values|relationships|(dbt|dbt_utils|dbt_expectations|elementary)\.\w+"
)
_UNIQUENESS = re.compile(
    r"unique|dbt_utils\.unique_combination_of_columns|dbt_expectations\.expect_\w+_to_be_unique"
)
_PLAIN_NAME = re.compile(r'\w+|"[^"]+"|`[^`]+`')
_SETTINGS = frozenset((
    "name", "test_name", "description", "config", "arguments", "severity", "tags", "enabled", "where",
    "warn_if", "error_if", "fail_calc", "store_failures", "store_failures_as", "meta", "database", "schema",
    "alias", "limit",
))  # fmt: skip
_RELATION_CALL = re.compile(r"\s*(ref|source|var|env_var)\s*\(.*\)\s*", re.DOTALL)


class ColumnCheck(NamedTuple):
    """Something that reads a relation's columns and builds nothing."""

    name: str
    subject: DbtNode
    file: str
    line: int
    column: str | None = None  # as SQL
    reads: tuple[str, ...] = ()  # the expressions that it certainly selects from its subject
    names: tuple[str, ...] = ()  # the columns that its subject must have, in any case
    guesses: tuple[str, ...] = ()  # words, in lower case, that may be columns of its subject
    other: str | None = None  # the `ref` or `source` key of a relation that it compares with
    other_reads: tuple[str, ...] = ()
    template: str | None = None  # a call of the test's own macro, where the project has it

    @property
    def unique_columns(self) -> tuple[str, ...]:
        """The columns whose values, taken together, it requires to be unique."""
        is_about_a_key = _UNIQUENESS.fullmatch(self.name) and all(map(_PLAIN_NAME.fullmatch, self.reads))
        return self.reads if is_about_a_key else ()


def words_in(value: object) -> tuple[str, ...]:
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return tuple(dict.fromkeys(word for item in items for word in words_in(item)))
    is_text = isinstance(value, str) and not _RELATION_CALL.fullmatch(value)
    return tuple(dict.fromkeys(WORD.findall(str(value).lower()))) if is_text else ()


class GenericTests:
    def __init__(self, project: DbtProject) -> None:
        self._project = project

    def of(self, node: DbtNode) -> Iterator[ColumnCheck]:
        for holder in (node.properties, *node.columns):
            if "tests" not in holder and "data_tests" not in holder:
                continue
            column = None if holder is node.properties else str(holder["name"])
            if column and holder.get("quote") is True:
                column = quote(column, self._project.dialect)
            for test in (*listed(holder.get("tests")), *listed(holder.get("data_tests"))):
                if check := self._check(node, column, test, holder.line):
                    yield check

    def _check(self, node: DbtNode, column: str | None, test: object, line: int) -> ColumnCheck | None:
        name, written = _named(test)
        arguments = {key: value for key, value in written.items() if key not in _SETTINGS}
        arguments |= entry(written.get("arguments")) | ({"column_name": column} if column else {})
        settings = {key: written[key] for key in ("enabled", "where") if key in written}
        settings |= entry(written.get("config"))
        if not name or "not_exist" in name or "not_contain" in name or not self._runs(node, name, settings):
            return None
        known = {**arguments, "where": settings.get("where")}
        if name.startswith("elementary.") and "anomalies" in name:
            known = entry(node.config.get("elementary") or node.meta.get("elementary")) | known
        other = next((str(known[key]) for key in ("to", "compare_model") if key in known), None)
        is_well_known = _WELL_KNOWN.fullmatch(name)
        return ColumnCheck(
            name,
            node,
            node.properties_file,
            test.line if isinstance(test, Entry) else line,
            None if arguments.get("column_name") is None else str(arguments["column_name"]),
            reads=_expressions(name, known) if is_well_known else _texts(known, _OF_ANY_TEST),
            guesses=() if is_well_known else words_in(arguments),
            other=next(iter(literals(other).keys), None) if other else None,
            other_reads=_texts(known, _OF_OTHER) if other and is_well_known else (),
            template=self._template(name, arguments),
        )

    def _runs(self, node: DbtNode, name: str, settings: dict[str, Any]) -> bool:
        """Whether the test is enabled, by its own config and by dbt_project.yml."""
        if "enabled" not in settings and not self._folders_may_disable:
            return True
        folders = node.package.property_files[node.properties_path].parts[:-1]
        fqn = [node.package.name, *folders, name]
        stand_in = DbtNode("test", node.package, name, "", fqn)
        stand_in.properties["config"] = settings
        stand_in.config = resolve_config(self._project, stand_in)
        return stand_in.enabled

    @cached_property
    def _folders_may_disable(self) -> bool:
        packages = self._project.packages.values()
        return any(
            "enabled" in repr(one.settings.get(key)) for one in packages for key in ("tests", "data_tests")
        )

    def _template(self, name: str, arguments: dict[str, Any]) -> str | None:
        package, _, short = name.rpartition(".")
        macros = self._project.scope.macros.get(package or self._project.name, {})
        if f"test_{short}" not in macros or package.startswith("dbt_"):
            return None
        given = "".join(f", {key}={_jinja(value)}" for key, value in arguments.items())
        return f"{{{{ {package}{'.' if package else ''}test_{short}(model=this{given}) }}}}"


def _named(test: object) -> tuple[str, Entry]:
    if not isinstance(test, dict):
        return str(test), Entry()
    if "test_name" in test:
        return str(test["test_name"]), entry(test)
    name, arguments = next(iter(test.items()), ("", None))
    return name, entry(arguments)


def _expressions(name: str, arguments: dict[str, Any]) -> tuple[str, ...]:
    found = _texts(arguments, _OF_SUBJECT)
    if name.endswith("expression_is_true") and (expression := _texts(arguments, ("expression",))):
        found += (f"{arguments.get('column_name') or ''} {expression[0]}",)
    if name.endswith("recency"):
        found += _texts(arguments, ("field",))
    if "compound_columns" in name or "multicolumn" in name or "select_column_values" in name:
        found += _texts(arguments, ("column_list",))
    return found


def _texts(arguments: dict[str, Any], keys: tuple[str, ...]) -> tuple[str, ...]:
    values = [value for key in keys if key in arguments for value in listed(arguments[key])]
    # By convention, `__name__` is a placeholder for a filter that a macro fills in.
    return tuple(
        text
        for text in values
        if isinstance(text, str) and text and "{{" not in text and not text.startswith("__")
    )


def _jinja(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_jinja, value))}]"
    if isinstance(value, str) and _RELATION_CALL.fullmatch(value):
        return value
    return f"render({value!r})" if isinstance(value, str) else repr(value)
