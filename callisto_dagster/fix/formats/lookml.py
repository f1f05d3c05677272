"""LookML: the columns that its SQL names or implies, and the fields that other LookML names."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace as changed

from callisto_dagster.fix.columns.sites import ReferenceSite, sql_sites
from callisto_dagster.fix.patch import TextEdit, newline_of
from callisto_dagster.fix.text import NewName, blank, word_pattern

SUFFIXES = (".lkml", ".lookml")

_PIECE = re.compile(
    r"#[^\n]*+|\"(?:[^\"\\]|\\.)*+\"|\b(?:(sql\w*)|html|expression\w*)\s*:(.*?)(?:;;|\Z)", re.DOTALL
)
_NEXT_LINE = re.compile(r"[ \t]*\r?\n([ \t]*)(?=\S)")
_PROSE = re.compile(
    r"#[^\n]*+|\b(?:description|label|title|\w+_text)\s*:\s*(?:\"(?:[^\"\\]|\\.)*+\"|[^\n]*+)"
)


def lookml_sites(file: str, text: str, words: Collection[str]) -> Iterator[ReferenceSite]:
    for piece in _PIECE.finditer(text):
        if piece[1]:
            is_query = bool(re.search(r"(?i)\bselect\b", piece[2]))
            for site in sql_sites(file, piece[2], words, piece.start(2)):
                yield changed(site, takes_alias=is_query)
    yield from _implied(file, text, words)


def _implied(file: str, text: str, words: Collection[str]) -> Iterator[ReferenceSite]:
    """A field with no `sql` reads the column of its own name."""
    outline = _outline(text)
    for field in re.finditer(
        rf"\b(?:dimension|dimension_group|measure)\s*:\s*({word_pattern(*words)})\s*\{{", outline
    ):
        block = outline[field.end() : _block_end(outline, field.end())]
        if not re.search(r"\b(?:sql\w*|case)\s*:", block):
            around = (f"{_space_at(text, field.end())}sql: ${{TABLE}}.", " ;;" if block else " ;; ")
            yield ReferenceSite(file, field.end(), field.end(), field[1], takes_alias=False, around=around)


def named_table(file: str, text: str, old: str, new: str) -> Iterator[TextEdit]:
    """A view that names no table reads the one of its own name."""
    outline = _outline(text)
    for view in re.finditer(rf"\bview\s*:\s*{word_pattern(old)}\s*\{{", outline):
        block = outline[view.end() : _block_end(outline, view.end())]
        if not re.search(r"\b(?:sql_table_name|derived_table|extends)\s*:", block):
            yield TextEdit(
                file, view.end(), view.end(), f"{_space_at(text, view.end())}sql_table_name: {new} ;;"
            )


def _space_at(text: str, position: int) -> str:
    """What goes before a new first parameter of the block that opens here."""
    indent = _NEXT_LINE.match(text, position)
    return newline_of(text) + indent[1] if indent else " "


def _outline(text: str) -> str:
    """The text with spaces in place of its comments, strings and SQL."""

    def keys_only(piece: re.Match[str]) -> str:
        kept = piece.start(2) - piece.start() if piece[2] is not None else 0
        return piece[0][:kept] + blank(piece[0][kept:])

    return _PIECE.sub(keys_only, text)


def _block_end(outline: str, start: int) -> int:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(outline, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    return len(outline)


def other_names(text: str, view: str) -> list[str]:
    """The names under which explores and joins use the view."""
    return re.findall(
        rf"\b(?:join|explore)\s*:\s*(\w+)\s*\{{[^{{}}]*?\bfrom\s*:\s*{re.escape(view)}\b", _outline(text)
    )


def renamed_field(file: str, text: str, views: Collection[str], name: NewName) -> Iterator[TextEdit]:
    """Renames each use of a field. `views` has its view's name and the other names of that view."""
    code = _PROSE.sub(lambda found: blank(found[0]), text)
    old, outline = re.escape(name.old_written), _outline(text)
    spans = [found.span(1) for found in re.finditer(rf"(?<![\w.]){word_pattern(*views)}\.({old})\b", code)]
    # Inside its own view, a field goes by its name alone.
    unqualified = re.compile(rf"(?:\$\{{|[\[,]\s*-?)({old})(?=\s*[}}\],:])")
    for view in re.finditer(rf"\bview\s*:\s*\+?{word_pattern(*views)}\s*\{{", outline):
        for found in unqualified.finditer(code, view.end(), _block_end(outline, view.end())):
            if found[0].startswith("$") or outline[found.start(1)] != " ":
                spans.append(found.span(1))
    return (TextEdit(file, start, end, name.new_written) for start, end in spans)
