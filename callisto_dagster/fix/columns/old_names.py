"""Gives a table's columns their old names where a reader reads it, for when no edit to references is right.

That is so for NATURAL joins and unions by name, for a reference in a macro, and for a `*` that must
not pass the new name on.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from callisto_dagster.fix.mentions import code_of, ref_mentions, variable_mentions, written_mentions
from callisto_dagster.fix.patch import TextEdit
from callisto_dagster.fix.readers import AffectedReader
from callisto_dagster.fix.text import NewName, keyword, sql_name
from callisto_dagster.model.code import ChosenDialect, Definition
from callisto_dagster.sql import Relation

_HAVE_STAR_RENAME = ("snowflake", "duckdb")
_HAVE_STAR_EXCEPT = ("bigquery", "databricks", "clickhouse")
_ONLY_A_STAR = re.compile(r"(?i)\bselect\s+(\*)\s+from\s+$")
_QUERY_END = re.compile(r"\s*(?:\)|;|\{%-?\s*endsnapshot|$)")


def with_old_names_at_reads(
    reader: AffectedReader, text: str, table: Relation, words: Collection[str], names: Sequence[NewName]
) -> Iterator[TextEdit]:
    """`words` has the last part of the table's name, and that of the model or source behind it."""
    code, file = code_of(reader.file, text), reader.file
    spell = partial(keyword, sql=code)
    items = _select_list(table, names, reader.definition, spell)
    mentions = [one for word in words for one in ref_mentions(code, word)]
    mentions += [one for word in words for one in variable_mentions(code, text, word)]
    mentions += [
        one for word in words for one in written_mentions(code, word) if one.may_mean(table.name, reader)
    ]
    for mention in (one for one in mentions if items and one.is_read):
        star = _ONLY_A_STAR.search(code, max(mention.start - 100, 0), mention.start)
        if star and _QUERY_END.match(code, mention.end):
            yield TextEdit(file, *star.span(1), items)
            continue
        query = f"({spell('select')} {items} {spell('from')} {text[mention.start : mention.end]})"
        if not mention.has_alias:
            query += " " if reader.definition.dialect == "oracle" else f" {spell('as')} "
            query += code[slice(*mention.word)]
        yield TextEdit(file, mention.start, mention.end, query)


def _select_list(
    table: Relation, names: Sequence[NewName], reader: Definition, spell: Callable[[str], str]
) -> str:
    """Empty if the table's columns are not all known, and the dialect has no `*` that can rename one."""
    dialect = reader.dialect
    news = {name.new: sql_name(name.new, dialect, name.new_written) for name in names}
    aliased = {
        name.new: f"{news[name.new]} {spell('as')} {sql_name(name.old, dialect, name.old_written)}"
        for name in names
    }
    is_guessed = ChosenDialect(dialect, reader.dialect_source).is_guessed
    if dialect in _HAVE_STAR_RENAME and (table.open or not is_guessed):
        return f"* {spell('rename')} ({', '.join(aliased.values())})"
    if not table.open:
        return ", ".join(aliased.get(one.name) or sql_name(one.name, dialect) for one in table.columns)
    if dialect in _HAVE_STAR_EXCEPT:
        return f"* {spell('except')} ({', '.join(news.values())}), {', '.join(aliased.values())}"
    return ""
