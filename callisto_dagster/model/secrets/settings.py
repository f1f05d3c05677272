"""Finds the credentials that follow their name: `password 'x'`, `PGPASSWORD=x`, `--token x`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from callisto_dagster.model.secrets.names import NAME_END, is_certain, is_secret_name
from callisto_dagster.model.secrets.places import Place, TextContext

_TYPE = r"(?:n?(?:var)?char2?|string|str|text|sysname)(?:\([0-9a-z]{1,5}\))?"
_BLANK = r"(?:\s|\\+[nrt])"
# What all settings have in common, in plain text and inside JSON.
CUES = (
    rf"""{NAME_END}[\\"'`\]]*{_BLANK}*(?:=|->|%3d|:{_BLANK}*[^\s:{{])""",
    rf"""{NAME_END}[\\"']*{_BLANK}+(?:[a-z]{{0,2}}\\*["'$]|[^\s"]*[0-9]|{_TYPE}{_BLANK}*(?::?=|default))""",
    rf"{NAME_END} is [^ ]*[0-9'\x22]",
    rf"""-[a-z0-9_.-]*{NAME_END}(?:{_BLANK}|(?:'|\\+"),)""",
)

_NAME_END = re.compile(rf"{NAME_END}(?![a-z0-9_])", re.IGNORECASE)
_NAME_CHARACTERS = re.compile(r"[\w.-]*")
_JOINT = re.compile(
    r"""(?P<closer>(?:\\*["`]|\\*''?)?\]?)"""
    rf"(?:(?P<typed>(?::\s*|\s+){_TYPE}\s*(?::?=|default\b)\s*)"
    r"|\s*(?P<sign>=>|:=|==?|:(?!:)|%3d|(?<=\s)->(?=\s))\s*|(?P<prose> is )|\s+|(?P<comma>,\s*))",
    re.IGNORECASE,
)
_SCHEME = re.compile(r"(?:bearer|basic|token|digest|negotiate|ntlm|apikey|splunk|ssws) +", re.IGNORECASE)
_QUOTE = re.compile(r"""(?i:[nebrqu]{1,2}|u&)?(\\*["'])|(\$\w*\$)""")
_LONGEST = 20_000
_UNTIL = {
    quote: re.compile(rf"(?:[^{quote}\\]|\\.|{quote * 2}){{0,{_LONGEST}}}+", re.DOTALL) for quote in "'\""
}
# `&` and `,` end a value where another setting follows.
_BARE = re.compile(r"""(?:[^\s&;,'"`\\]|[&,](?![\s&'"]|[\w.-]{1,99}=|$)|\\(?![\\"'nrt]))++""")
_BRACED = re.compile(r"\{(?:[^}]|\}\}){1,500}\}(?!\})")
_NO_SECRET = re.compile(
    r"(?i:y|n|yes|no|true|false|null|none|on|off|default|\*+|\.\.\.|…|\?|%s|<[a-z _-]+>|\[?redacted\]?|\s*)"
    r"|\{\{.*|\$\{[^:]*|\$\(.*|%\(\w+\)s|\{[a-zA-Z_.]*\}?|\$[A-Z_]+|\$\d|%[A-Z_]+%",
    re.DOTALL,
)
# A pattern that LIKE or a regular expression looks for, as in 'token=([^&]+)'.
_PATTERN = re.compile(r"%(?![0-9A-Fa-f]{2})|[(\[\\]|\.[*+]")
_EXPRESSION = re.compile(r"[@:$(\[]|[A-Za-z_][\w.]*[(\[]|[A-Za-z_]+\.[A-Za-z_]|(?i:case|not|select)$")
_QUALIFIED = re.compile(r"[A-Za-z_]+(?:\.[A-Za-z_]+)+")
_CALL = re.compile(r"[(\[]|[A-Za-z_.]+[(\[]")
_CONDITION = re.compile(r"\b(?:if|elsif|elseif|when|while|and|or|not|on|return)[\s(]+$", re.IGNORECASE)
_SET = re.compile(r"\bset\s+$", re.IGNORECASE)
_END_OF_ITEM = re.compile(r"\s*(?:,|from\b)", re.IGNORECASE)
_MORE_WORDS = re.compile(r" +[a-z]")
_NOT_A_WORD = re.compile(
    r"(?!(?:sha|md|base|utf|argon|pbkdf|varchar)-?\d)(?=.*[a-z])(?=.*\d).{6}", re.IGNORECASE
)
# Words, an expression, or the address of a token on a blockchain.
_DATA = re.compile(r"\(|^(?!Bearer |Basic )\w+ \w|^0x[0-9a-fA-F]{40}$")
# A symbol or a code, such as ETH, is no credential.
_SHORT = 5


@dataclass(frozen=True)
class _Setting:
    name: str
    # The text just before the name.
    before: str
    # The quote that closes the name, if it has one.
    closer: str
    # What stands between name and value: "=", ":" and the like, " " for white space, or "typed".
    sign: str
    place: Place
    certain: bool


def find_settings(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each value that is a credential."""
    places, done = TextContext(text), 0
    for found in _NAME_END.finditer(text):
        if found.start() < done or not (joint := _JOINT.match(text, found.end())):
            continue
        stem = _NAME_CHARACTERS.match(text[max(0, found.start() - 200) : found.start()][::-1])
        start = found.start() - (stem.end() if stem else 0)
        name = text[start : found.end()]
        # A comma joins only the items of a command line that is written as a list.
        if not is_secret_name(name) or (joint["comma"] and not (name.startswith("-") and joint["closer"])):
            continue
        sign = "typed" if joint["typed"] else joint["sign"] or " "
        before, place = text[max(0, start - 20) : start], places.at(joint.end() - 1)
        if joint["prose"] and place != "text":
            continue
        setting = _Setting(name, before, joint["closer"], sign, place, is_certain(name))
        if span := _value(text, setting, joint.end(), places):
            done = span[1]
            yield span


def _value(text: str, setting: _Setting, start: int, places: TextContext) -> tuple[int, int] | None:
    if quote := _QUOTE.match(text, start):
        if not (span := _between_quotes(text, quote, places)):
            return None
        value, after = text[span[0] : span[1]], text[span[1] + 1 : span[1] + 20]
        hidden = not _NO_SECRET.fullmatch(value) and _is_quoted_secret(
            setting, quote[0], value, after, places
        )
        return span if hidden else None
    if setting.sign == "typed" or "\n" in text[max(0, start - 1) : start]:
        return None
    if setting.before.endswith(";") and (braced := _BRACED.match(text, start)):
        return None if _NO_SECRET.fullmatch(braced[0]) else braced.span()
    scheme = _SCHEME.match(text, start) if setting.name.lower().endswith("authorization") else None
    if not (bare := _BARE.match(text, scheme.end() if scheme else start)):
        return None
    value = (bare[0].partition("/")[0] if setting.before.endswith("/") else bare[0]).rstrip(")]}")
    value = value.removesuffix("*/")
    if setting.sign.startswith("%"):
        value = re.split("%26|%3[Bb]", value)[0]
    end = bare.start() + len(value)
    if _NO_SECRET.fullmatch(value):
        return None
    spaced = text[start - 1].isspace()
    hidden = bool(scheme) or _is_bare_secret(setting, value, spaced, text[end : end + 20], places)
    return (bare.start(), end) if hidden else None


def _between_quotes(text: str, quote: re.Match[str], places: TextContext) -> tuple[int, int] | None:
    mark, start = quote[1] or quote[2], quote.end()
    nested = places.is_inside_literal(start - 1)
    if nested and places.ends_literal(start - 1) and not text[start : start + 1].isalnum():
        return None
    if nested and re.match(r"''[^\s|,)'+;]", text[start - 1 : start + 2]):
        mark, start = "''", start + 1
    elif not nested and text.startswith(mark * 2, start) and mark in _UNTIL:
        mark, start = mark * 3, start + 2
    if mark in _UNTIL:
        if nested and text.startswith(mark, start):
            return None
        content = _UNTIL[mark].match(text, start)
        return content.span() if content else None
    end = text.find(mark, start, start + _LONGEST)
    # A text that was cut short may end inside the value.
    return start, end if end >= 0 else min(len(text), start + _LONGEST)


def _is_quoted_secret(setting: _Setting, quote: str, value: str, after: str, places: TextContext) -> bool:
    if setting.place == "query":
        if not setting.certain:
            is_secret = setting.name.lower().endswith("secret") and quote != '"' and _NOT_A_WORD.match(value)
            return (setting.sign == "=>" and len(value) > _SHORT) or (setting.sign == "=" and bool(is_secret))
        if setting.sign in ("typed", " "):
            return setting.sign == " " and not quote.endswith('"') and not _END_OF_ITEM.match(after)
        return not (quote == '"' and _is_quoted_column(setting, value, after, places))
    if setting.certain or setting.name.startswith("-"):
        return True
    if setting.place != "text" and (_DATA.search(value) or setting.name.lower().endswith("signature")):
        return False
    # Prose quotes words too, as in `unexpected token 'FROM'`.
    if setting.sign == " " and setting.place != "statement":
        return bool(_NOT_A_WORD.match(value))
    return len(value) > _SHORT or (setting.place == "text" and not setting.name.isalpha())


def _is_quoted_column(setting: _Setting, value: str, after: str, places: TextContext) -> bool:
    """Double quotes hold a name in some dialects, and a text in others."""
    is_name = value.replace("_", "").isalpha() and (is_certain(value) or places.is_used_elsewhere(value))
    return setting.sign == "=" and (is_name or after.startswith(".") or setting.closer == '"')


def _is_bare_secret(setting: _Setting, value: str, spaced: bool, after: str, places: TextContext) -> bool:
    name, place = setting.name, setting.place
    if name.count(".") > 1 and setting.sign == "=" and _SET.search(setting.before):
        return True
    if place == "query" or setting.sign in (":=", "==", "->") or (name == "PWD" and value.startswith("/")):
        return False
    if place == "statement" and not _is_constant(setting, value, places):
        return False
    if (_PATTERN if place == "literal" else _CALL).match(value):
        return False
    if spaced and setting.sign == "=" and _QUALIFIED.fullmatch(value):
        return False
    unlike_words = bool(_NOT_A_WORD.match(value))
    if setting.sign == " ":
        if name.startswith("-") and not setting.closer:
            return not value.startswith("-") and (place != "comment" or unlike_words)
        return place == "text" and unlike_words and (setting.certain or len(value) > 9) and not setting.closer
    if setting.sign == ":":
        # With no space, it is likelier a part of a name, as in an ARN or a URL.
        if not (spaced or setting.closer):
            is_part = place == "statement" or setting.before.endswith(":") or "@" in value
            return setting.certain and unlike_words and not is_part
        if place == "comment" and name.lower().endswith("signature"):
            return False
        is_last, is_long = not _MORE_WORDS.match(after), len(value) > 9 and not value.isupper()
        return (
            unlike_words
            or len(value) > 19
            or (is_last and (setting.certain or not name.isalpha() or is_long))
        )
    if place == "comment" and not setting.certain:
        return unlike_words and not _DATA.search(value)
    # A folder named `token=ETH` is a partition.
    return setting.certain or (not setting.before.endswith("/") and len(value) > _SHORT)


def _is_constant(setting: _Setting, value: str, places: TextContext) -> bool:
    if _EXPRESSION.match(value) or _CONDITION.search(setting.before) or places.is_used_elsewhere(value):
        return False
    return setting.certain or bool(_NOT_A_WORD.match(value))
