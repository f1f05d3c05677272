"""The places in a file's text that may name a renamed column. Binding decides which of them do."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from dataclasses import replace as changed

from callisto_dagster.fix.patch import TextEdit
from callisto_dagster.fix.text import blank, blank_comments, has_upper_keywords, word_pattern

_CLOSING = {'"': '"', "`": "`", "[": "]", '\\"': '\\"', "&quot;": "&quot;"}
_TEMPLATE_CODE = re.compile(r"\{\{.*?(?:\}\}|\Z)|\{%.*?(?:%\}|\Z)|\$\{.*?(?:\}|\Z)", re.DOTALL)
_SETTINGS = re.compile(r"\{\{-?\s*config\b")
_STRING = re.compile(r"'(?:[^'\\]|\\.)*+'|\"(?:[^\"\\]|\\.)*+\"", re.DOTALL)
_NAMES_NO_COLUMN = re.compile(
    r"\b(?:ref|source)\s*\(\s*(?:['\"][^'\"]*['\"]\s*,\s*)?$|\b(?:env_)?var\s*\(\s*$|[\w)\]]\[$"
)
_DEFINED_OR_TYPE = re.compile(r"(?i)(?:\bas\s|::)\s*$")
_ALTERED = re.compile(r"(?i)\b(?:rename|drop|add)\s+(?:column\s+)?$|\brename\s+(?:column\s+)?\S+\s+to\s+$")
_USING = re.compile(r"(?i)\busing\s*\(([\w\s,\"`]+)\)")
_CALLED_OR_KEYWORD = re.compile(r"(?i)\s*\((?!\+)|\s+by\b|\s+'\d")
_STAR_REPLACE = re.compile(r"(?i)\*\s*(?:ex\w+\s*(?:\([^()]*\)|\w+)\s*)?replace\b")
_LOOK_BACK = 80


@dataclass(frozen=True)
class ReferenceSite:
    """A name, with its SQL quotes if it has any."""

    file: str
    start: int
    end: int
    word: str
    # Its opening quote, as the file writes it.
    quote: str = ""
    # It is a name and no SQL, as in `df["amount"]`, so it takes no quotes, alias or qualifier.
    is_bare: bool = False
    takes_alias: bool = True
    # How a double quote is written here.
    double_quote: str = '"'
    # For a name that the file only implies: the text to put before and after it.
    around: tuple[str, str] = ("", "")
    # It is a whole USING clause, with these columns. `word` is then its text.
    using: tuple[str, ...] = ()
    has_upper_keywords: bool = False
    # It is a string that a template works with, and no setting.
    may_steer: bool = False
    # It stands in a string of a notebook's JSON.
    is_in_json: bool = False

    def keyword(self, word: str) -> str:
        return word.upper() if self.has_upper_keywords else word

    def marked(self, marker: str) -> TextEdit:
        return self.edit(f"using ({marker})" if self.using else self.written.replace(self.word, marker))

    @property
    def written(self) -> str:
        """As the SQL that is rendered from the file has it."""
        quote = '"' if self.quote == self.double_quote else self.quote
        return quote + self.word + _CLOSING.get(quote, "")

    def edit(self, sql: str) -> TextEdit:
        text = sql.replace('"', self.double_quote).join(self.around)
        escaped = json.dumps(text, ensure_ascii=False)[1:-1] if self.is_in_json else text
        return TextEdit(self.file, self.start, self.end, escaped)


def sql_sites(file: str, text: str, words: Collection[str], start: int = 0) -> Iterator[ReferenceSite]:
    """The sites in SQL that may be a template. `start` is where the text stands in its file."""
    code = blank_comments(text)
    is_upper = has_upper_keywords(code)
    return (changed(site, has_upper_keywords=is_upper) for site in _in_template(file, code, words, start))


def _in_template(file: str, code: str, words: Collection[str], start: int) -> Iterator[ReferenceSite]:
    done, may_replace = 0, bool(_STAR_REPLACE.search(code))
    for tag in _TEMPLATE_CODE.finditer(code):
        yield from _in_sql(file, code[done : tag.start()], words, start + done, may_replace)
        done = tag.end()
        for string in _STRING.finditer(tag[0]):
            if not _NAMES_NO_COLUMN.search(tag[0], max(string.start() - _LOOK_BACK, 0), string.start()):
                at = start + tag.start() + string.start() + 1
                for site in string_sites(file, string[0][1:-1], words, at, string[0][0]):
                    yield changed(site, may_steer=site.is_bare and not _SETTINGS.match(tag[0]))
    yield from _in_sql(file, code[done:], words, start + done, may_replace)


def string_sites(
    file: str, text: str, words: Collection[str], start: int, quote: str
) -> Iterator[ReferenceSite]:
    """The sites in the content of a program's string, which may be just a name."""
    if re.fullmatch(rf"(?:\w+\.)?{word_pattern(*words)}", text):
        word = text if text.lower() in map(str.lower, words) else text.partition(".")[2]
        yield ReferenceSite(file, start + len(text) - len(word), start + len(text), word, is_bare=True)
        return
    for site in sql_sites(file, text, words, start):
        yield changed(site, double_quote='\\"') if quote == '"' else site


def _in_sql(
    file: str, sql: str, words: Collection[str], start: int, may_replace: bool
) -> Iterator[ReferenceSite]:
    pattern = re.compile(word_pattern(*words))
    for clause in _USING.finditer(sql):
        if pattern.search(clause[1]) and not re.match(r"(?i)\s*select\b", clause[1]):
            columns = tuple(column.strip() for column in clause[1].split(","))
            yield ReferenceSite(file, start + clause.start(), start + clause.end(), clause[0], using=columns)
            sql = sql[: clause.start()] + blank(clause[0]) + sql[clause.end() :]
    for found in pattern.finditer(sql):
        first, last = found.span()
        quote = next(
            (q for q, end in _CLOSING.items() if sql.endswith(q, 0, first) and sql.startswith(end, last)), ""
        )
        # Brackets after an expression take an element of it.
        if quote == "[" and re.match(r"[\w)\]]", sql[first - 2 : first - 1]):
            quote = ""
        first, last = first - len(quote), last + len(_CLOSING.get(quote, ""))
        before = sql[max(first - _LOOK_BACK, 0) : first]
        is_defined = _ALTERED.search(before) or (not may_replace and _DEFINED_OR_TYPE.search(before))
        if not (is_defined or _CALLED_OR_KEYWORD.match(sql, last)):
            double_quote = quote if len(quote) > 1 else '"'
            is_text = sql.endswith("'", 0, first) and sql.startswith("'", last)
            yield ReferenceSite(
                file, start + first, start + last, found[0], quote, is_text, double_quote=double_quote
            )
