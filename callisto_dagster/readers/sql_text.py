"""Quick pattern searches in SQL text, to choose what is worth parsing. They prefer false positives."""

import re
from functools import lru_cache

from callisto_dagster.model.objects import plain_name
from callisto_dagster.model.spelling import split_name
from callisto_dagster.readers.sandbox.messages import HOLE_END, HOLE_START

_COMMENT_OR_STRING = re.compile(r"'(?:[^'\\]|\\.)*+'|--[^\n]*+|/\*.*?(?:\*/|\Z)|\{#.*?#\}", re.DOTALL)
# Three times as slow, since it may start with any character.
_ALSO_HASH_COMMENT = re.compile(
    rf"{_COMMENT_OR_STRING.pattern}|^[ \t]*+#[ \t][^\n]*+", re.DOTALL | re.MULTILINE
)
_TOKEN = re.compile(
    r"--[^\n]*+|/\*(?![!+]).*?\*/"
    r"|(\$\$.*?\$\$|'{3}.*?'{3}|\"{3}.*?\"{3}|'(?:[^'\\]|\\.)*+'|\"(?:[^\"\\]|\\.)*+\"|`[^`]*+`|\w++|\S)",
    re.DOTALL,
)
_PARAMETER = rf"\{{\{{[^{{}}\n]*+\}}\}}|{HOLE_START}[^{HOLE_END}]*+{HOLE_END}"
_PART = rf'(?:"[^"\n]*+"|`[^`\n]*+`|\[[^\]\n]*+\]|(?:{_PARAMETER}|[\w$#@{{}}-])++)'
# The keywords that the name of something written may follow.
WRITING_WORDS = (
    "table", "view", "into", "update", "insert", "overwrite", "merge", "truncate", "delete", "function",
    "macro", "procedure", "proc", "call", "execute", "exec", "policy", "tag", "task", "pipe", "alert",
    "stage", "format", "stream", "service", "sequence", "rename", "swap", "dependents_enable",
)  # fmt: skip
_AFTER_KEYWORD = {
    "delete": r"(?:\s++from)?", "rename": r"\s++to", "swap": r"\s++with", "dependents_enable": r"\s*+\(",
}  # fmt: skip
# Starting with plain lower-case letters lets the regex engine skip ahead. A `\b` is five times slower.
_WRITTEN = re.compile(
    f"(?:{'|'.join(word + _AFTER_KEYWORD.get(word, '') for word in WRITING_WORDS)})"
    rf"(?=(?:\s++|(?<=\())'?(?:if\s++(?:not\s++)?exists\s++)?(?:only\s++|once\s++)?(?:identifier\s*+\(\s*+')?({_PART}(?:\.++{_PART})*+))"
)
_CREATED = re.compile(
    rf"(?:create\s++(?:\w++\s++){{0,4}}?(?:table|view)\s++(?:if\s++not\s++exists\s++)?|(?:insert|merge|copy)\s++into\s++)"
    rf"({_PART}(?:\.++{_PART})*+)"
)
_USED = re.compile(r"""\b(\w++)["`]?\s*+\(|(?:policy|tag)\s++(?:\{\{[^{}]*+\}\}|[\w."])*?(\w++)(?![\w.])""")
_WORD_START = re.compile(r"\b")
_READ = re.compile(rf"(?:\b(?:from|join|using)\s++|\.)({_PART}(?:\.++{_PART})*+)", re.IGNORECASE)


def without_comments(sql: str) -> str:
    if "--" not in sql and "/*" not in sql and "#" not in sql:
        return sql
    pattern = _ALSO_HASH_COMMENT if "# " in sql or "#\t" in sql else _COMMENT_OR_STRING
    return pattern.sub(lambda found: found[0] if found[0][0] == "'" else " ", sql)


def without_layout(sql: str) -> str:
    """The same for two texts that differ only in comments and white space.

    >>> without_layout("select a+1, 'x  y' -- note")
    "select a + 1 , 'x  y'"
    """
    return " ".join(filter(None, _TOKEN.findall(sql)))


def written_names(sql: str) -> set[str]:
    """The names, in lower case, that follow a keyword which creates, fills or alters a relation."""
    text = without_comments(sql).lower()
    return {found[1] for found in _WRITTEN.finditer(text) if _WORD_START.match(text, found.start())}


def created_names(sql: str) -> set[str]:
    """The names that are clearly created or filled. Unlike `written_names`, it prefers to miss some."""
    lowered = sql.lower()
    if "create" not in lowered and "into" not in lowered:
        return set()
    return set(_CREATED.findall(without_comments(sql).lower()))


@lru_cache(maxsize=1 << 16)
def table_word(relation: str) -> str:
    """The last word of a table's own name, which any SQL that names the table must hold."""
    parts = split_name(plain_name(relation))
    words = re.findall(r"\w+", parts[-1][0].lower()) if parts else []
    return words[-1] if words else ""


def used_names(sql: str) -> str:
    """The names of the functions, policies and tags that SQL or a template may use."""
    return " ".join({called or named for called, named in _USED.findall(sql.lower())})


def dotted_names(sql: str) -> str:
    """The names that a dbt model writes out after FROM or JOIN, or with dots, in place of a `ref`."""
    return " ".join(_READ.findall(sql))
