"""Puts an action's query and its operations together as the statements that Dataform runs."""

from callisto_dagster.model.code import Rendering, Skipped, Variant
from callisto_dagster.readers.dataform.actions import TABLE_TYPES
from callisto_dagster.readers.dataform.compiler import Compiled
from callisto_dagster.readers.dataform.config import ActionConfig
from callisto_dagster.readers.lines import at_line, concatenated, statements_of
from callisto_dagster.readers.projects import BETWEEN_STATEMENTS, column_check, with_operations


def rendering_of(compiled: Compiled, dialect: str) -> Rendering:
    if compiled.type not in TABLE_TYPES:
        return Rendering((concatenated(compiled.sql.get(("sql", False), []), "full", BETWEEN_STATEMENTS),))
    config = ActionConfig(compiled.config)
    runs = [
        _one_run(compiled, False),
        *([_one_run(compiled, True)] if compiled.type == "incremental" else ()),
    ]
    variants = [variant for found, _ in runs for variant in found]
    if config.own_columns:
        variants.append(
            column_check(compiled.target.in_sql(dialect), config.own_columns, compiled.action.line)
        )
    skipped = tuple(piece for _, found in runs for piece in found)
    return Rendering(tuple(dict.fromkeys(variants)), skipped=skipped, rules=config.rules)


def _one_run(compiled: Compiled, is_incremental: bool) -> tuple[list[Variant], list[Skipped]]:
    def block(name: str) -> list[Variant]:
        return compiled.sql.get((name, is_incremental), [])

    query = block("sql")
    if is_incremental and (where := block("incremental_where")):
        line = where[0].file_line(1)
        query = [at_line("select * from (", line), *query, at_line(") where", line), *where]
    before = [one for text in block("pre_operations") for one in statements_of(text)]
    whole = concatenated(query, "incremental" if is_incremental else "full", "\n")
    return with_operations(whole, before, block("post_operations"))
