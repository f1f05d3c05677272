"""Where Tableau's XML ties a field to a column. Fields keep their names, so sheets need no edit."""

import re
from collections.abc import Collection, Iterator

from callisto_dagster.fix.columns.sites import ReferenceSite, sql_sites
from callisto_dagster.fix.patch import newline_of
from callisto_dagster.fix.text import word_pattern

SUFFIXES = (".twb", ".tds")

_DATA_SOURCE = re.compile(r"<datasource\s[^>]*(?<!/)>.*?</datasource>", re.DOTALL)
_CUSTOM_SQL = re.compile(r"<[\w.]*relation\s[^>]*type=.text.[^>]*>(?:<!\[CDATA\[)?([^<]*)")
_TABLE = re.compile(r"<[\w.]*relation\s(?=[^>]*\btype=.(table|text).)[^>]*?\bname=.([^'\"]*)")


def tableau_sites(file: str, text: str, words: Collection[str]) -> Iterator[ReferenceSite]:
    word = word_pattern(*words)
    remote = re.compile(rf"(?:<remote-(?:name|alias)>|\b(?:value|op)=.\[[^\]]*\]\.\[)({word})(?=[<\]])")
    for source in _DATA_SOURCE.finditer(text):
        tied = list(remote.finditer(text, *source.span()))
        yield from (ReferenceSite(file, *found.span(1), found[1], is_bare=True) for found in tied)
        for query in _CUSTOM_SQL.finditer(text, *source.span()):
            yield from sql_sites(file, query[1], words, query.start(1))
        fields = set(re.findall(rf"\[({word})\]", source[0])) - {found[1] for found in tied}
        yield from (site for field in sorted(fields) for site in _untied(file, text, source, field))


def _untied(file: str, text: str, source: re.Match[str], field: str) -> Iterator[ReferenceSite]:
    """A field that nothing ties to a column reads that of its own name. A `map` ties it to another."""
    relations = _TABLE.findall(source[0])
    # Of a table and custom SQL, only the table can have a column that the file does not mention.
    tables = {name for kind, name in relations if kind == "table"} or {name for _, name in relations}
    listed = text.find("<cols>", *source.span())
    end = listed + len("<cols>") if listed >= 0 else text.rfind("</connection>", *source.span())
    if len(tables) != 1 or end < 0:
        return
    before, after = f"<map key='[{field}]' value='[{tables.pop()}].[", "]' />"
    if listed < 0:
        indent = text[text.rfind("\n", 0, end) + 1 : end]
        before, after = f"  <cols>{before}", f"{after}</cols>{newline_of(text)}{indent * indent.isspace()}"
    yield ReferenceSite(file, end, end, field, is_bare=True, around=(before, after))
