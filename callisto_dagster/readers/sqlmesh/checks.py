"""What must keep working on a project's models: audits, unit tests and metrics. Each becomes a check."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from callisto_dagster.model.code import ColumnsOf, Definition, Rendering, Skipped, Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import last_part
from callisto_dagster.readers.part import Item, UnreadableError, grouped, prerendered
from callisto_dagster.readers.projects import column_test
from callisto_dagster.readers.sqlmesh.model_file import SqlMeshBlock
from callisto_dagster.readers.sqlmesh.models import SqlModel
from callisto_dagster.readers.sqlmesh.project import SqlMeshProject, failed
from callisto_dagster.readers.sqlmesh.query import executable
from callisto_dagster.readers.sqlmesh.tokens import SqlMeshError, Tokens, arguments, items, name_of, text_of
from callisto_dagster.readers.yaml_file import entry, listed, read_yaml

_BUILT_IN = frozenset({
    "not_null", "unique_values", "accepted_values", "number_of_rows", "forall", "accepted_range",
    "at_least_one", "not_constant", "not_empty_string", "not_null_proportion", "not_accepted_values",
    "sequential_values", "unique_combination_of_columns", "mutually_exclusive_ranges", "valid_uuid",
    "valid_url", "valid_http_method", "valid_email", "match_regex_pattern_list",
    "not_match_regex_pattern_list", "match_like_pattern_list", "not_match_like_pattern_list", "z_score",
    "string_length_between", "string_length_equal", "stddev_in_range", "mean_in_range", "kl_divergence",
    "chi_square",
})  # fmt: skip
# The arguments of built-in audits that hold expressions over the model's columns.
_READS_COLUMNS = re.compile(r"columns?|\w+_column|column_[ab]|criteria|condition")
_METRIC_COLUMN = re.compile(r"\b((?:\w+\.){1,2}\w+)\.(\w+)\b")


class Audit(NamedTuple):
    file: str
    block: SqlMeshBlock

    @property
    def name(self) -> str:
        return name_of(self.block.properties.get("name", ())).lower()

    def is_set(self, name: str) -> bool:
        return name_of(self.block.properties.get(name, ())).lower() == "true"


def model_audits(model: SqlModel, defined: dict[str, Audit]) -> Iterator[Item]:
    """`defined` are the audits of the project's own folder, by name."""
    inline = {audit.name: audit for audit in (Audit(model.path, block) for block in model.inline_audits)}
    calls = items(model.properties.given.get("audits", ()))
    for name, uses in grouped((name_of(call[:1]).lower(), call) for call in calls).items():
        for number, call in enumerate(uses):
            given = arguments(call[1].inner or (), (":=", "="))[1] if call[1:] else {}
            check = replace(
                model.project.definition(
                    f"{model.definition.id}::{name}::{number}",
                    "test",
                    f"{name}_{last_part(model.target)}",
                    model.path,
                    call[0].line,
                    model.chosen,
                ),
                subject=model.target,
                depends_on=(model.target,),
                fingerprint=repr_digest(text_of(call), model.target, model.project.context_of(text_of(call))),
                enabled_by=model.definition.enabled_by,
            )
            if audit := inline.get(name) or defined.get(name):
                yield custom_audit(model.project, audit, check, model.local | given)
            elif name.removesuffix("_non_blocking") in _BUILT_IN:
                yield Item(check, partial(_built_in, model, given, check))
            else:
                why = Unreadable(
                    model.path, f"the audit {code(name)} is not defined", "Define it.", check.line
                )
                is_certain = model.project.base is not None and not model.project.has_unread_audits
                yield Item(
                    check, prerendered(Rendering(broken=why) if is_certain else Rendering(unreadable=why))
                )


def _built_in(model: SqlModel, given: dict[str, Tokens], check: Definition, _: ColumnsOf) -> Rendering:
    named = [value for name, value in given.items() if _READS_COLUMNS.fullmatch(name)]
    try:
        expanded = model.project.expanded(model.project.expander(model.dialect, model.local), named)
    except SqlMeshError as error:
        return failed(error, check.file, check.fingerprint)
    expressions = [text_of(one) for value in expanded for one in items(value)]
    return column_test(model.written_name, expressions or ["1"], check.line)


def custom_audit(project: SqlMeshProject, audit: Audit, check: Definition, given: dict[str, Tokens]) -> Item:
    block = audit.block
    chosen = project.dialect_named(name_of(block.properties.get("dialect", ()))) or project.dialect
    defaults = [arguments(one, (":=", "="))[1] for one in items(block.properties.get("defaults", ()))]
    text = "\n".join(map(text_of, [*block.statements, *given.values()]))
    fingerprint = repr_digest(
        check.fingerprint, text, text_of(block.properties.get("defaults", ())), project.context_of(text)
    )
    check = replace(check, file=audit.file, line=block.line, fingerprint=fingerprint, dialect=chosen.dialect)

    def render(columns_of: ColumnsOf) -> Rendering:
        local = {name: value for pair in defaults for name, value in pair.items()} | given
        try:
            outer = project.expander(chosen.dialect, local)
            local = {name: project.expanded(outer, [value])[0] for name, value in local.items()}
            statements = project.expanded(
                project.expander(chosen.dialect, local, columns_of), block.statements
            )
        except SqlMeshError as error:
            return failed(error, audit.file, fingerprint)
        return Rendering(tuple(executable(one, chosen.dialect) for one in statements[-1:]))

    return Item(check, render, text)


def unit_tests(project: SqlMeshProject, path: str, models: dict[str, SqlModel]) -> Iterator[Item]:
    """`sqlmesh plan` runs these first, and stops if one expects a column that its model does not give."""
    with suppress(UnreadableError):  # it may hold Jinja
        for name, test in read_yaml(project.tree, path).items():
            model = models.get(project.table(str(entry(test).get("model")), project.dialect.dialect))
            if model and (columns := _expected_columns(entry(entry(test).get("outputs")).get("query"))):
                rendering = column_test(model.written_name, columns, test.line)
                check = project.definition(f"{path}::{name}", "test", name, path, test.line, model.chosen)
                check = replace(
                    check,
                    subject=model.target,
                    depends_on=(model.target,),
                    fingerprint=rendering.variants[0].sql,
                )
                yield Item(check, prerendered(rendering))


def _expected_columns(expected: Any) -> list[str]:
    rows = expected.get("rows") if isinstance(expected, dict) else expected
    if isinstance(rows, str):
        rows = (
            [dict.fromkeys(rows.strip().partition("\n")[0].split(","))]
            if entry(expected).get("format") == "csv"
            else []
        )
    names = (name.strip() for row in listed(rows) for name in entry(row))
    return [name for name in dict.fromkeys(names) if name.isidentifier()]


def metric(project: SqlMeshProject, path: str, block: SqlMeshBlock) -> tuple[list[Item], Skipped]:
    """A check for each table that it names, and its expression, an edit to which is unread."""
    name, expression = (name_of(block.properties.get(key, ())) for key in ("name", "expression"))
    checks = []
    for table, columns in grouped(_METRIC_COLUMN.findall(expression)).items():
        target = project.table(table, project.dialect.dialect)
        check = project.definition(
            f"{path}::{name}::{table}", "test", name, path, block.line, project.dialect
        )
        check = replace(check, subject=target, depends_on=(target,), fingerprint=expression)
        checks.append(Item(check, prerendered(column_test(table, columns, block.line))))
    digest = repr_digest(name, expression.split())
    return checks, Skipped(what=f"the metric {code(name)}", digest=digest, line=block.line, only_if_lost=True)
