"""The places where a file's text names a table: written out, or by `ref` or `source`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from callisto_dagster.fix.formats import tableau
from callisto_dagster.fix.formats.notebooks import only_code
from callisto_dagster.fix.formats.python import only_strings
from callisto_dagster.fix.readers import Reader
from callisto_dagster.fix.text import CLAUSE_WORDS, blank_comments, word_pattern
from callisto_dagster.model.spelling import respell, split_name

_PART = r"(?:\{\{[^{}]*+\}\}|[$@&]?\{[^{}\n]*+\}|<%[^%\n]*+%>|[\w$&@-])++"
_QUALIFIER = rf'(?:`?{_PART}`?|\\?"[^"\n.]++"|\[[^\]\n]++\])\.++'
_QUALIFIERS = re.compile(rf"(?<![\w$&@-])(?:{_QUALIFIER}){{1,2}}(?:\\?\"|[`\[])?$")
# A template may choose among tables, as in `from {% if a %} x {% else %} y {% endif %} alias`.
_GAP = r"(?:\s|\\n|\{%[^%]*+%\}|\{\{[^{}]*+\}\}(?=\s*\{%))*+"
_BEFORE_READ = re.compile(rf"(?i)(?:(?<!delete )(?<!distinct )\bfrom|\bjoin|\busing){_GAP}$")
_BEFORE_TABLE = re.compile(
    r"(?i)(?:(?:\b(?:from|join|using|into|update|table|view|exists|clone|like|references|only|truncate)"
    r"|\bsql_table_name\s*:)(?:\s|\\n)+|(?:\bidentifier\(|insertInto\(|table\w*\s*[(=])\s*\\?['\"])$"
)
_BEFORE_TARGET = re.compile(r"(?i)\b(?:update|merge\s+into|delete\s+from)\s+$")
_IN_FROM_LIST = re.compile(r"(?i)\bfrom\s(?:(?!\b(?:select|where|group|order|having|on)\b)[^();])*,\s*$")
_NEXT_WORD = re.compile(rf'{_GAP}(\w+|["`])')
_LOOK_BACK = 300


@dataclass(frozen=True)
class Mention:
    """All of a table's name, with its qualifiers and quotes; or the whole tag around a `ref`."""

    # The file's text, with spaces in place of all that is no code.
    code: str
    start: int
    end: int
    # Where the last part of the name stands.
    word: tuple[int, int]

    @property
    def text(self) -> str:
        return self.code[self.start : self.end]

    @property
    def is_qualified(self) -> bool:
        return "." in self.code[self.start : self.word[0]]

    @property
    def is_read(self) -> bool:
        """Whether it stands where a subquery could."""
        return self.follows(_BEFORE_READ) or self.follows(_IN_FROM_LIST)

    @property
    def has_alias(self) -> bool:
        following = _NEXT_WORD.match(self.code, self.end)
        return following is not None and following[1].lower() not in CLAUSE_WORDS and not self._ends_string

    @property
    def _ends_string(self) -> bool:
        return bool(re.compile(r'\s*(?:"""|["`](?!\w))').match(self.code, self.end))

    @property
    def takes_alias(self) -> bool:
        return (self.is_read or self.follows(_BEFORE_TARGET)) and not self.has_alias

    def may_mean(self, key: str, reader: Reader) -> bool:
        """False if the name is that of another table, as one in another schema is."""
        written, definition = re.sub(r"[\\`]", "", self.text), reader.definition
        if re.search(r"[{<&@]", written):  # a parameter, which the proof has to settle
            return True
        name = respell(written, definition.dialect)
        defaults = [definition.default_db, definition.default_schema][: max(3 - len(split_name(name)), 0)]
        keys = {reader.key_of(name), reader.key_of(".".join([*filter(None, defaults), name]))}
        # A USE statement, or a program, may add the qualifiers.
        ending = "." + ".".join(part for part, _ in split_name(name)).lower()
        return key in keys or (
            keys.isdisjoint(reader.tables) and f".{key}".lower().replace('"', "").endswith(ending)
        )

    def follows(self, pattern: re.Pattern[str]) -> bool:
        return pattern.search(self.code, max(self.start - _LOOK_BACK, 0), self.start) is not None

    def query(self) -> tuple[int, int]:
        """The span of the parentheses or the statement around it."""
        return _enclosing(self.code, self.start, -1), _enclosing(self.code, self.end, 1)


def code_of(file: str, text: str) -> str:
    """The text with spaces in place of what cannot name a table."""
    if file.endswith(".py"):
        return re.sub(r"--[^\n\"'\\]*", lambda found: " " * len(found[0]), only_strings(text))
    if file.endswith(".ipynb"):
        return only_code(text)
    return text if file.endswith(tableau.SUFFIXES) else blank_comments(text)


def written_mentions(code: str, word: str) -> Iterator[Mention]:
    """The mentions of tables whose name ends in the word. A CTE of that name is none."""
    pattern = word_pattern(word)
    ctes = [
        (found.end(), _enclosing(code, found.end(), 1), _enclosing(code, found.start(), 1))
        for found in re.finditer(rf'(?i)(?:\bwith|,)\s*["`]?{pattern}["`]?\s+as\s*\(', code)
    ]
    for found in re.finditer(pattern, code):
        mention = _around(code, found)
        if code.startswith(".", mention.end) and not mention.is_qualified:
            continue
        is_cte = any(end <= mention.start < scope_end for _, end, scope_end in ctes)
        is_placed = mention.follows(_BEFORE_TABLE) or mention.follows(_IN_FROM_LIST)
        if mention.is_qualified or (is_placed and not is_cte):
            yield mention


def _around(code: str, word: re.Match[str]) -> Mention:
    start, end = word.span()
    qualifiers = _QUALIFIERS.search(code, max(start - _LOOK_BACK, 0), start)
    first = qualifiers.start() if qualifiers else start
    for opening, closing in (('\\"', '\\"'), ('"', '"'), ("`", "`"), ("[", "]")):
        is_opened = code.endswith(opening, 0, start) or (opening == "`" and code.startswith("`", first))
        # In `table("orders")`, the quotes are the program's.
        if (
            is_opened
            and code.startswith(closing, end)
            and not re.search(r"[(=]\s*\\?.$", code[max(start - 9, 0) : start])
        ):
            first, end = min(first, start - len(opening)), end + len(closing)
            break
    return Mention(code, first, end, word.span())


def ref_mentions(code: str, name: str) -> Iterator[Mention]:
    """The tags that hold nothing but a `ref` or a `source` whose last name is this one."""
    call = rf"(?:ref|source)\s*\((?:[^()]*?[,:])?\s*['\"]({re.escape(name)})['\"][^()'\"]*\)"
    for found in re.finditer(rf"(?i)\{{\{{-?\s*{call}\s*-?\}}\}}|\$\{{\s*{call}\s*\}}", code):
        yield Mention(code, found.start(), found.end(), found.span(found.lastindex or 0))


def _enclosing(code: str, position: int, step: int) -> int:
    """Going forwards or backwards, where the parentheses or the statement around the position end."""
    opening, closing = "()" if step > 0 else ")("
    depth = 0
    for at in range(position, len(code)) if step > 0 else range(position - 1, -1, -1):
        depth += (code[at] == opening) - (code[at] == closing)
        if depth < 0 or (code[at] == ";" and not depth):
            return at
    return len(code) if step > 0 else 0
