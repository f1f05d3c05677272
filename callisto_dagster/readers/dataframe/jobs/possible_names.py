"""Tells from the text of some Python which tables it cannot name, even by putting strings together."""

import re
from collections.abc import Iterable, Iterator, Mapping

from callisto_dagster.readers.part import WORD

_STRING = r"""'{3}(?:[^\\]|\\.)*?'{3}|"{3}(?:[^\\]|\\.)*?"{3}|'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_COMMENT_OR_STRING = re.compile(rf"#[^\n]*+|({_STRING})", re.DOTALL)
_BEFORE_DOCSTRING = re.compile(r"(?:\A|\b(?:def|class) [^\n]*:)\s*\Z")
_BEFORE_MESSAGE = re.compile(
    r"\b(?:(?:print|log\w*\.(?:debug|info|warning|error|exception)|raise \w+)\(\s*|help=)f?\Z"
)
_ESCAPE = re.compile(r"\\[nrt]")
_PLACEHOLDER = re.compile(r"\$?\{++[^{}]*+\}++|%(?:\(\w++\))?[-\d.]*+[sdifr]|\$\w++")
_GAP = "\0"  # stands for a placeholder
# In SQL, a word with a dot after it is a schema or a struct, and one in a select list is a column.
_LAST_WORD = re.compile(r"\b\w++(?!\.(?!nextval)\w)", re.IGNORECASE)
_ENDS_COLUMNS = r"(?:from|join|into|table|insert|update|merge|delete|[\w.]+\.nextval)\b"
_IN_COLUMNS = rf"(?!{_ENDS_COLUMNS})\w++|[^\w;$@(){_GAP}]"
_IN_PARENTHESES = rf"\((?:{_IN_COLUMNS}|\((?:{_IN_COLUMNS})*+\))*+\)"
# The group takes comments and literals, in which `select` starts no list.
_COLUMNS = re.compile(
    r"(--[^\n]*+|/\*[^*]*+|'[^'\n]*+')"
    rf"|\bselect\s(?:{_IN_COLUMNS}|{_IN_PARENTHESES})*+|\bunnest\([\w.]++\)",
    re.IGNORECASE,
)
_IS_SQL = re.compile(r"\b(?:select|insert|create|merge)\s", re.IGNORECASE)
# Code may fill placeholders of its own, such as `<env>`.
_GAP_SIGN = rf"[{_GAP}<>@#:\[\]]"
_NEXT_TO_A_GAP = re.compile(rf"(?<={_GAP_SIGN})\w++|\b\w++(?={_GAP_SIGN})")
_DEFINED = re.compile(r"\b(?:def|class) ++(\w++)")
# A method that cuts a string, with the text that it cuts at if that is written out.
_CUT = re.compile(
    r"\.(replace|r?split|splitlines|r?partition|remove(?:pre|suf)fix|[lr]?strip(?!\(\)))\(\s*+"
    r"""(?:["']([^"'\n]*+)["']\s*+[,)]|(?=\)|[\w.]++=|[{\[])|(\S))"""
)
_CUTS_ANYWHERE = re.compile(r"\bre\.(?!escape)|from re import|snake")
_SLICE = re.compile(r"""[\w"')\]]\[[^\[\]:,\n]*+:[^\[\],\n]*+\]""")
# With these, the name of a variable or an argument becomes a string.
_NAMES_AS_STRINGS = re.compile(r"\b(?:dict|vars)\(|Enum\b|__dict__|[(,]\s*+\*\*\w")
_ASSIGNED = re.compile(r"\b(\w++) ?=")
_CALLED = re.compile(rf"(?<![\w{_GAP}])([\w{_GAP}]++)[`\"]?\s*+\(")
_CALLS_BY_NAME = re.compile(r"call_?(?:udf|function|builtin)|\b(?:builtin|function)\(", re.IGNORECASE)
_READS_ITS_PATH = re.compile(r"__file__|(?<!getLogger\()__name__(?! *==)")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")
# What lowering itself calls the parts of a name that only a run knows.
_STAND_INS = ("parameter", "path", "strftime")
_LONGEST_JOINED = 200

# With these, code may reach a table that its text does not name, or SQL that is searched for by a keyword.
_BEYOND_ITS_TEXT = re.compile(
    r"""\bopen\s*+\((?![^()\n]*,\s*+(?:mode\s*+=\s*+)?["'][wax])|\bread_text\b"""  # it reads a file
    r"|%run\b|import_module"  # it runs code that a string names
    r"|Databricks notebook source"  # its comments are code
    r"|\{%"  # a template may include a file
    r"""|[\w}]\.?\*["']|\*`|= ["']\*["']"""  # a wildcard table
    r"|\\(?:x|u00)[3-7]"  # a letter or digit is written as an escape
    r"""|(?i:\bcall\s*+[\w.{}"$]*+\(|\bcreate\s++(?:\w++\s++){0,4}?function\b)"""
)


def reaches_beyond(text: str) -> bool:
    return _BEYOND_ITS_TEXT.search(text) is not None


def _strings(text: str) -> Iterator[str]:
    """The strings in some code, without docstrings, the prose of messages, and a script's `"__main__"`."""
    for found in _COMMENT_OR_STRING.finditer(text):
        string, start = found[1], found.start()
        if not string or string[1:-1] == "__main__":
            continue
        if string.startswith('"""') and _BEFORE_DOCSTRING.search(text[max(start - 300, 0) : start]):
            continue
        if " " in string and _BEFORE_MESSAGE.search(text, max(start - 60, 0), start):
            yield from (one for one in _PLACEHOLDER.findall(string) if "'" in one or '"' in one)
        else:
            yield _ESCAPE.sub("\n", string.strip("'\"").replace("\\\n", ""))


def _lowered(words: set[str]) -> set[str]:
    return {word.lower() for word in words} - {""}


class PossibleNames:
    """The words of some code, and all that can be joined from its short strings and from digits.

    >>> names = PossibleNames({"a.py": 'kind = "order"; f"from weekly join {kind}s_daily_v{n}"'}, [])
    >>> [names.may_name(word) for word in ("orders_daily_v2", "weekly", "order_weekly")]
    [True, True, False]
    """

    def __init__(self, code: Mapping[str, str], settings: Iterable[str]) -> None:
        """`code` is by path. `settings` are the strings that reach it from our config and the catalog."""
        text = "\n".join(code.values())
        settings = [*settings, *code] if _READS_ITS_PATH.search(text) else settings
        # The words that may be a table's name as they stand, and those that may be a part of one.
        self._whole = set(WORD.findall(_COMMENT_OR_STRING.sub(" ", text)))
        self._parts = {*_STAND_INS, *WORD.findall(" ".join(settings))}
        self._parts.update(_DEFINED.findall(text) if ".__name__" in text else ())
        self._called = {_GAP} if _CALLS_BY_NAME.search(text) else set()
        self._in_sql: set[str] = set()
        self._in_phrases: set[str] = set()  # the words of the other strings that have several
        for string in _strings(text):
            self._add_string(string)
        self._parts.update(_ASSIGNED.findall(text) if _NAMES_AS_STRINGS.search(text) else ())
        self._sliced = ""  # any stretch of this may be a name
        self._add_cuts(text)
        self._whole = _lowered(self._whole | self._parts | self._in_sql | self._in_phrases)
        self._parts = _lowered(self._parts)

    def _add_string(self, string: str) -> None:
        self._parts.update(WORD.findall(" ".join(_PLACEHOLDER.findall(string))))  # which may hold strings
        plain = _PLACEHOLDER.sub(_GAP, string)
        called = _CALLED.findall(_GAP + plain if plain.startswith(("(", "_")) else plain)
        self._called.update(_GAP if _GAP in name else name.lower() for name in called)
        if len(plain.split()) < 2:
            self._parts.update(WORD.findall(plain))
            return
        self._parts.update(_NEXT_TO_A_GAP.findall(f"{_GAP}{plain}{_GAP}"))
        if _IS_SQL.search(plain):
            self._in_sql.update(_LAST_WORD.findall(_COLUMNS.sub(r" \1 ", plain)))
        else:
            self._in_phrases.update(WORD.findall(plain))

    def _add_cuts(self, text: str) -> None:
        """Adds what is left of its words after `replace`, `split`, a slice and the like."""
        cuts = _CUT.findall(text)
        cuts_anywhere = _CUTS_ANYWHERE.search(text) or any(computed for _, _, computed in cuts)
        if cuts_anywhere or any("split" in method or " " in written for method, written, _ in cuts):
            self._parts |= self._in_phrases
        words = _lowered(self._whole | self._parts | self._in_sql | self._in_phrases)
        if _SLICE.search(text) or any("strip" in method for method, _, _ in cuts):
            self._sliced = " ".join(self._parts).lower()
        marks = {word for _, written, _ in cuts for word in WORD.findall(written.lower())}
        self._parts.update(
            left for mark in marks for word in words if mark in word for left in word.split(mark)
        )
        if cuts_anywhere or self._sliced:
            cut = self._parts | self._in_sql if cuts_anywhere else self._parts
            self._parts.update(["_", *_PIECE.findall(" ".join(cut))])

    def may_name(self, word: str) -> bool:
        if word in self._whole or word in self._sliced or len(word) > _LONGEST_JOINED:
            return True
        return self._joined_lengths(word)[-1] == len(word)

    def may_start(self, start: str) -> bool:
        """Whether it may name a table whose name begins so."""
        if len(start) > _LONGEST_JOINED or any(word.startswith(start) for word in self._whole):
            return True
        rests = tuple(start[at:] for at in self._joined_lengths(start))
        return any(part.startswith(rests) for part in self._parts)

    def may_call(self, function: str) -> bool:
        return function in self._called or (_GAP in self._called and self.may_name(function))

    def _joined_lengths(self, name: str) -> list[int]:
        """The lengths of the beginnings of the name that can be put together."""
        ends = [0]
        for end in range(1, len(name) + 1):
            is_digit = name[end - 1].isdigit() and ends[-1] == end - 1
            if is_digit or any(name[at:end] in self._parts for at in ends):
                ends.append(end)
        return ends
