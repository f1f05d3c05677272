"""Tells from their text whether templates read the nodes of dbt's `graph` only by fields that they name.

It follows the names that may hold a node, or a list or a mapping with one, through loops, assignments and
macros. Any use of such a name that it does not know, such as `node[key]` or `{{ node }}`, may read all of it.
"""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from callisto_dagster.readers.dbt.templates.usage import STRING, jinja_tags
from callisto_dagster.readers.part import WORD, grouped

# Each tag is first written plainly: `x['a']` as `x.a`, `'a':` as `a::`, and any other string as `0`.
_PLAINER: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"\A\{[{%][-+]?\s*(?:do\b)?|[-+]?[}%]\}\Z", ""),
    (r"""(?<=[\w)\]])\[\s*['"](\w+)['"]\s*\]""", r".\1"),
    (r"""\.get\(\s*['"](\w+)['"]\s*(?:,\s*(?:\w+|\[\]|\{\}|''|"")\s*)?\)""", r".\1"),
    (rf"""(?<=[{{,])\s*['"](\w+)['"]\s*:|{STRING}""", lambda found: f"{found[1]}::" if found[1] else "0"),
    (r"[@\s]+", " "),
    (r"\bgraph\.\w+(?:\.values\(\)|\[[^][]*\]|\.get\([^()]*\))?(?![.\w])", "graph"),
    (r"^ ?for \w+ ?, ?(\w+) in graph\.\w+\.items\(\)", r"for \1 in graph"),
]
# In these, `@` stands for a value that may hold a node. First come the uses whose result holds none.
_HARMLESS = re.compile(
    r"@ is (?:not )?(?:none|defined|mapping)\b|@ ?\| ?(?:length|count)\b"
    r"|(?:^|(?<= ))(?:if|elif|not) @(?= *$| (?:and|or|else)\b)"
)
_PASSED_ON = re.compile(
    r"@ ?\| ?(?:list\b|first\b|last\b|sort\(attribute ?= ?0\)|(?:select|reject)attr\(0(?:,[^()@]*)?\))"
    r"|@\[-?\d+\]|(?<![\w)\]])\( ?@ ?\)|\[ ?@ ?\](?<![\w)\]]\[@\])"
)
# A variable where it is read: no target of an assignment, key, keyword or list that is added to.
_VARIABLE = re.compile(r"(?<![\w.])(?<!^set )(?<!^for )\w++(?!::| ?=(?!=)|\.append\()")
_BRACKETS = re.compile(r"\[[^][]*\]|\{[^{}]*\}|\([^()]*\)")
_FIELD = re.compile(r"@\.(\w++)(?! ?\()")
_MAPPING = re.compile(r"\{[^{}]*\}")
_ENTRY = re.compile(r"(\w+):: ?@ ?(?=[,}])")
_CALL = re.compile(r"(?<![\w.])(?:\w+\.)?(\w+)\(([^()]*)\)")
_HEADER = re.compile(r"macro (\w+) ?\((.*)\)")
_STORED = re.compile(r"for (\w+) in @(?: if [^@]*)?|set (\w+) ?= ?@|(\w+)\.append\( ?@ ?\)")
_RETURNED = re.compile(r"return\( ?@ ?\)")
_MOST_ROUNDS = 20


@lru_cache(maxsize=1 << 12)
def _plain_tags(text: str) -> list[str]:
    tags = jinja_tags(text)
    for pattern, plain in _PLAINER:
        tags = [re.sub(pattern, plain, tag, flags=re.DOTALL) for tag in tags]
    return [tag.strip() for tag in tags]


@lru_cache(maxsize=1 << 12)
def _header(text: str) -> tuple[str, list[str]]:
    """A macro's name and parameters. Both are empty for a model."""
    found = _HEADER.match(next(iter(_plain_tags(text)), ""))
    if not found:
        return "", []
    return found[1], [one.partition("=")[0].strip() for one in _BRACKETS.sub("", found[2]).split(",")]


def uses_whole_nodes(template: str, macros: tuple[str, ...]) -> bool:
    """`macros` are all that the template may call. Most templates never hold a node themselves."""
    holders = _holders_in(macros)
    if any(name in template for name in ("graph", *holders.results)):
        holders = _holders_in((template, *macros))
    return holders.are_used_whole


class _NodeHolders:
    def __init__(self, texts: Sequence[str]) -> None:
        self._macros = grouped((_header(text)[0], text) for text in texts)
        # What may hold a node: the variables of each text, the results of macros, and the keys of mappings.
        self._variables = {text: {"graph"} for text in texts}
        self.results: set[str] = set()
        self._keys = {"nodes", "sources"}
        self.are_used_whole = not self._follow_all()

    def _follow_all(self) -> bool:
        """Repeats until no more holders are found."""
        for _ in range(_MOST_ROUNDS):
            count = self._count()
            for text, variables in self._variables.items():
                names = variables | self.results
                tags = _plain_tags(text) if any(name in text for name in names) else ()
                if not all(self._follow(tag, text) for tag in tags if names & set(WORD.findall(tag))):
                    return False
            if self._count() == count:
                return True
        return False

    def _count(self) -> int:
        return sum(map(len, (*self._variables.values(), self.results, self._keys)))

    def _follow(self, tag: str, text: str) -> bool:
        """Notes where the tag puts a node. False if it does anything else with one."""
        if _HEADER.match(tag):
            return True
        tag = _VARIABLE.sub(lambda found: "@" if found[0] in self._variables[text] else found[0], tag)
        for _ in range(_MOST_ROUNDS):
            tag, before = self._simpler(tag), tag
            if tag == before:
                break
        macro, parameters = _header(text)
        if stored := _STORED.fullmatch(tag):
            self._variables[text].add(stored[stored.lastindex or 0])
            return stored[3] not in parameters  # That list is also the caller's.
        if _RETURNED.fullmatch(tag):
            self.results.add(macro)
            return "__" not in macro  # It would be called through `dispatch`.
        return "@" not in tag and self.results.isdisjoint(WORD.findall(tag))

    def _simpler(self, tag: str) -> str:
        tag = _FIELD.sub(lambda found: "@" if found[1] in self._keys else "0", tag)
        tag = _PASSED_ON.sub("@", _HARMLESS.sub("0", tag))
        return _CALL.sub(self._called, _MAPPING.sub(self._built, tag))

    def _built(self, mapping: re.Match[str]) -> str:
        keys = _ENTRY.findall(mapping[0])
        self._keys.update(keys)
        if len(keys) < mapping[0].count("@"):
            return mapping[0]
        return "@" if keys else "0"

    def _called(self, call: re.Match[str]) -> str:
        """What a call gives, once the parameters that get a node are noted."""
        name, arguments = call[1], [one.strip() for one in call[2].split(",")]
        if name not in self._macros:
            return call[0] if "@" in call[0] or name in ("return", "append") else "0"
        if "@" in call[2] and any(sign in call[2] for sign in "[{*"):
            return call[0]
        for place, argument in enumerate(arguments):
            keyword, _, value = (one.strip() for one in argument.rpartition("="))
            for text in self._macros[name] if "@" in argument else ():
                parameters = _header(text)[1]
                parameter = keyword or next(iter(parameters[place:]), "")
                if value != "@" or parameter not in parameters:
                    return call[0]
                self._variables[text].add(parameter)
        return "@" if name in self.results else "0"


_holders_in = lru_cache(maxsize=1 << 8)(_NodeHolders)
