"""The references that binding does not check, but that can only mean one table's columns.

They stand in an index, a key, a grant, a column's comment, `%TYPE` and RETURNING.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from callisto_dagster.fix.columns.sites import sql_sites
from callisto_dagster.fix.mentions import Mention, code_of, written_mentions
from callisto_dagster.fix.patch import TextEdit, exact_text
from callisto_dagster.fix.readers import AffectedReader
from callisto_dagster.fix.renames import ColumnRenames
from callisto_dagster.fix.text import NewName, bare, one_way
from callisto_dagster.model.spelling import last_part
from callisto_dagster.model.tree import Tree

_THIS = re.compile(r"\{\{\s*this\s*\}\}")
_CREATES = re.compile(r"(?i)\bcreate\s+(?:\w+\s+){0,3}table\s+(?:if\s+not\s+exists\s+)?$")
_RENAMES = re.compile(r"(?i)\brename\s+(?:column\s+)?\S+\s+to\b")
_COLUMN = r'(?P<columns>"?\w+"?)'
_LIST = r"\((?P<columns>(?:[^();']|\([^();]*\))*)\)"
# What stands before the table's name, and what stands after it. One of the two holds the columns.
_FORMS = [
    (re.compile(rf"(?i){before}\Z"), re.compile(rf"(?i){after}"))
    for before, after in (
        (r"\bindex\s[^;]*?\bon\s+", rf"\s*(?:using\s+\w+\s*)?{_LIST}"),
        (
            r"\balter\s+table\s+",
            rf"\s+(?:add\s+(?:constraint\s+\S+\s+)?(?:unique|\w+\s+key)|cluster\s+by)\s*{_LIST}",
        ),
        (rf"\b(?:grant|revoke)\s+\w+\s*{_LIST}\s*on\s+(?:table\s+)?", ""),
        (r"\breferences\s+", rf"\s*{_LIST}"),
        (r"\bcomment\s+on\s+column\s+", rf"\.{_COLUMN}"),
        ("", rf"\.{_COLUMN}%type\b"),
        (
            r"\b(?P<returns>insert\s+into|update|delete\s+from)\s+",
            r"(?:(?!\b(?:insert|delete|update\s+\S+\s+set)\s)[^;\"])*?"
            r"\breturning\s+(?P<columns>\w+(?:\s*,\s*\w+)*)(?=\s*(?:[;)\"']|into\b|\Z))",
        ),
    )
]


def unchecked_edits(
    tree: Tree,
    readers: Iterable[AffectedReader],
    renames: Mapping[str, ColumnRenames],
    by_author: Collection[str],
    authored: Collection[str],
) -> Iterator[TextEdit]:
    """`by_author` has the tables that the change itself edits, and `authored` the files."""
    for reader in readers:
        # A migration, like any script that renames, calls each column by its name at that step.
        if reader.definition.sequence is not None or not reader.file.endswith((".sql", ".py")):
            continue
        code = code_of(reader.file, exact_text(tree, reader.file))
        for table in () if _RENAMES.search(code) else reader.tables & renames.keys():
            names = [name for path, name in renames[table].items() if len(path) == 1]
            names = one_way(names) if reader.file in authored else names
            mentions = [
                one for one in written_mentions(code, last_part(table)) if one.may_mean(table, reader)
            ]
            if (
                table in by_author
                and reader.file not in authored
                and any(one.follows(_CREATES) for one in mentions)
            ):
                continue  # It creates the table with the old names, and another script renames them.
            if reader.definition.kind == "model" and table == reader.writes[0]:
                mentions += [Mention(code, *found.span(), found.span()) for found in _THIS.finditer(code)]
            for mention in mentions if names else ():
                yield from _around(mention, reader, names)


def _around(mention: Mention, reader: AffectedReader, names: list[NewName]) -> Iterator[TextEdit]:
    by_word = {bare(name.old).lower(): name for name in names}
    for before, after in _FORMS:
        opening, closing = mention.after(before), after.match(mention.code, mention.end)
        if not (opening and closing):
            continue
        found = opening if "columns" in before.groupindex else closing
        for site in sql_sites(reader.file, found["columns"], by_word, found.start("columns")):
            if not site.is_bare and (name := by_word.get(site.word.lower())):
                text = name.as_sql(site.word, reader.definition.dialect, bool(site.quote))
                alias = f" {site.keyword('as')} {site.written}" if "returns" in before.groupindex else ""
                yield site.edit(text + alias)
