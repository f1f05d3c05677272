"""Writes and finds `code spans` in our sentences, even around names that hold a backtick."""

import re
from collections.abc import Iterator

# Either a longer fence with spaces, as in Markdown, or single backticks, ignoring one inside a word.
# A sentence that was cut short may end inside a name.
SPAN = re.compile(r"(?<!`)(``++) (.{1,2000}?) \1(?!`)|(?<!\w)`(.{0,2000}?)(?:`(?![\w`])|\Z)", re.DOTALL)


def code(name: str) -> str:
    """
    >>> code("a"), code("a`b")
    ('`a`', '`` a`b ``')
    """
    if "`" not in name:
        return f"`{name}`"
    fence = "`" * (max(map(len, re.findall("`+", name))) + 1)
    return f"{fence} {name} {fence}"


def spans(sentence: str) -> Iterator[tuple[str, bool]]:
    """The sentence's parts, each with whether it is code. A stray backtick counts as text.

    >>> list(spans("`a`b` and `` c` d `` aren`t"))
    [('a`b', True), (' and ', False), ('c` d', True), (' aren`t', False)]
    """
    end = 0
    for found in SPAN.finditer(sentence):
        parts = (sentence[end : found.start()], False), (found[2] or found[3], True)
        yield from (part for part in parts if part[0])
        end = found.end()
    if sentence[end:]:
        yield sentence[end:], False


def unmarked(sentence: str) -> str:
    """The sentence for a place that cannot show code."""
    return "".join(part for part, _ in spans(sentence))
