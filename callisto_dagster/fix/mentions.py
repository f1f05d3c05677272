"""The places where a file's text names a table: written out, or by `ref` or `source`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from callisto_dagster.fix.formats import tableau
from callisto_dagster.fix.formats.notebooks import only_code
from callisto_dagster.fix.formats.python import only_strings, string_spans
from callisto_dagster.fix.patch import TextEdit
from callisto_dagster.fix.readers import AffectedReader
from callisto_dagster.fix.text import CLAUSE_WORDS, blank_comments, keyword, word_pattern
from callisto_dagster.model.spelling import respell, split_name

_PART = r"(?:\{\{[^{}]*+\}\}|[$@&]?\{[^{}\n]*+\}|<%[^%\n]*+%>|[\w$&@-])++"
_QUALIFIER = rf'(?:`?{_PART}`?|\\?"[^"\n.]++"|\[[^\]\n]++\])\.++'
_QUALIFIERS = re.compile(rf"(?<![\w$&@-])(?:{_QUALIFIER}){{1,2}}(?:\\?\"|[`\[])?$")
# A template may choose among tables, as in `from {% if a %} x {% else %} y {% endif %} alias`.
_GAP = r"(?:\s|\\n|\{%[^%]*+%\}|\{\{[^{}]*+\}\}(?=\s*\{%))*+"
_BEFORE_READ = re.compile(rf"(?i)(?:(?<!delete )(?<!distinct )\bfrom|\bjoin|\busing){_GAP}$")
_BEFORE_TABLE = re.compile(
    r"(?i)(?:(?:\b(?:from|join|using|into|update|table|view|exists|clone|like|references|only|truncate)"
    r"|\b(?:create\s+(?:\w+\s+)?index|grant|revoke)\s[^;]*?\bon"
    r"|\bsql_table_name\s*:)(?:\s|\\n)+|(?:\bidentifier\(|insertInto\(|table\w*\s*[(=])\s*\\?['\"])$"
)
_BEFORE_COLUMN = re.compile(r"(?i)\bcomment\s+on\s+column\s+$")
_COLUMN_TYPE = re.compile(r"(?i)\.\w+%type\b")
_BEFORE_TARGET = re.compile(r"(?i)\b(?:update|merge\s+into|delete\s+from)\s+$")
_IN_FROM_LIST = re.compile(r"(?i)\bfrom\s(?:(?!\b(?:select|where|group|order|having|on)\b)[^();])*,\s*$")
_NEXT_WORD = re.compile(rf'{_GAP}(\w+|["`])')
_SQL_STRING = re.compile(r"'((?:[^'\\]|\\.|'')*+)'", re.DOTALL)
_HOLDS_SQL = re.compile(
    r"(?i)\b(?:select\s|insert\s+into\s|\w\s+set\s+\S+\s*=)|^(?:\s|\\n)*(?:delete\s+from|"
    r"update|merge|truncate|grant|revoke|(?:create|alter|drop|copy|refresh|analyze|lock|comment)\s"
    r"(?:\w+\s+){0,3}?(?:table|view|index|into|column))\b"
)
# A program may put a query together from such pieces.
_STARTS_CLAUSE = re.compile(r"(?i)(?:\s|\\n)*(?:from|(?:\w+\s+){0,2}join)\s")
_TAKES_A_NAME = re.compile(
    r"(?i)(?:\b(?:identifier|to_regclass|object_id|insertInto)\(|table\w*\s*[(=])\s*n?\\?['\"]$"
)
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

    def may_mean(self, key: str, reader: AffectedReader) -> bool:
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

    def after(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.search(self.code, max(self.start - _LOOK_BACK, 0), self.start)

    def follows(self, pattern: re.Pattern[str]) -> bool:
        return self.after(pattern) is not None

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


def plain_strings(file: str, code: str) -> Iterator[tuple[int, int]]:
    """The content of each string that holds no SQL, and that is not known to be taken as a table's name."""

    def among(spans: Iterable[tuple[int, int]], is_program: bool = False) -> Iterator[tuple[int, int]]:
        for start, end in spans:
            is_name = _TAKES_A_NAME.search(code, max(start - _LOOK_BACK, 0), start)
            if _HOLDS_SQL.search(code[start:end]) or (is_program and _STARTS_CLAUSE.match(code, start, end)):
                yield from among(found.span(1) for found in _SQL_STRING.finditer(code, start, end))
            elif not (is_name or code.startswith("'::regclass", end)):
                yield start, end

    in_sql = (found.span(1) for found in _SQL_STRING.finditer(code))
    return among(string_spans(code), is_program=True) if file.endswith(".py") else among(in_sql)


def variable_mentions(code: str, text: str, word: str) -> Iterator[Mention]:
    """The placeholders, as in `from {TABLE}`, of a variable that is given a name that ends in the word."""
    for assigned in re.finditer(rf"(\w+)\s*=\s*f?['\"](?:[\w{{}}.-]*\.)?({word_pattern(word)})['\"]", text):
        name = assigned[1]
        for found in re.finditer(rf"(?:{_QUALIFIER})*(?:\{{\{{\s*{name}\s*\}}\}}|\{{{name}\}})", code):
            yield Mention(code, found.start(), found.end(), assigned.span(2))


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
            if mention.follows(_BEFORE_COLUMN) or _COLUMN_TYPE.match(code, mention.end):
                yield mention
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


def kept_qualifier(file: str, mention: Mention, old: str) -> Iterator[TextEdit]:
    """Where a query's columns are qualified by the table's old name, that becomes its alias."""
    start, end = mention.query()
    query = mention.code[start : mention.start] + mention.code[mention.end : end]
    if mention.takes_alias and re.search(rf'(?<![.{{]){word_pattern(old)}["`]?\.[\w"`*]', query):
        yield TextEdit(file, mention.end, mention.end, f" {keyword('as', query)} {old}")


def _enclosing(code: str, position: int, step: int) -> int:
    """Going forwards or backwards, where the parentheses or the statement around the position end."""
    opening, closing = ("(", ")") if step > 0 else (")", "(")
    depth = 0
    for at in range(position, len(code)) if step > 0 else range(position - 1, -1, -1):
        depth += (code[at] == opening) - (code[at] == closing)
        if depth < 0 or (code[at] == ";" and not depth):
            return at
    return len(code) if step > 0 else 0
