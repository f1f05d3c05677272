"""The words that some Python can make of its strings, worked out from its syntax tree.

It allows for the usual ways to join, format and cut strings. It misses code that picks letters out of its
strings, and adds them up to a word that none of them holds: any loop or index might do that. So a report says
how many jobs were judged by their words.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence

from callisto_dagster.readers.part import WORD
from callisto_dagster.readers.sandbox.messages import is_run_time
from callisto_dagster.readers.scripts.python_sql import does_nothing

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
_CALLED = re.compile(rf"(?<![\w{_GAP}])([\w{_GAP}]++)[`\"]?\s*+\(")
_CALLS_BY_NAME = re.compile(r"(?i)call_?(?:udf|function|builtin)|builtin|function")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[^\W\d_]+")
# A format that cuts a string to a length, and one that gives letters for a number.
_SHORTENS = re.compile(r"[:%][^\s{}%]{0,5}\.\d++[s}]")
_GIVES_LETTERS = re.compile(r":[^\s{}]{0,5}[cxX]\}")
_DIGIT_OR_LETTERS = re.compile(r"\d|[^\W\d_]++")

# The methods that cut a string where their first argument stands in it.
_CUTTING = frozenset({
    "replace", "split", "rsplit", "splitlines", "partition", "rpartition", "removeprefix", "removesuffix",
    "sub",
})  # fmt: skip
# These take a path or JSON apart.
_PARSING = frozenset({"Path", "PurePath", "PurePosixPath", "basename", "dirname", "splitext", "loads"})
# With these, the name of a variable or an argument becomes a string.
_NAMES_AS_STRINGS = frozenset({"dict", "OrderedDict", "vars", "locals", "globals", "Row", "__dict__"})
# With these, a function or a parameter gives its name to a table.
_NAMES_AS_TABLES = frozenset({"dlt", "pipelines", "dagster"})
# What lowering calls the parts of a name that only a run knows, and what constants print as.
_STAND_INS = ("parameter", "path", "strftime", "true", "false", "none")
_LONGEST_JOINED = 200


class _Syntax:
    """What some modules hold that bears on their strings. Docstrings and messages are left out."""

    def __init__(self, modules: Iterable[ast.Module]) -> None:
        self.strings: list[str] = []
        self.used: set[str] = set()  # names, attributes and imports
        self.variables: set[str] = set()  # with parameters and keywords
        self.defined: set[str] = set()  # functions and classes
        self.marks: set[str] = set()  # the texts at which it cuts strings
        self.splits = self.slices = self.cuts_anywhere = self.spells_anything = False
        self.has_names_as_strings = self.reads_own_names = self.reads_its_path = False
        waiting: list[ast.AST] = list(modules)
        while waiting:
            waiting += self._note(waiting.pop())

    def _note(self, node: ast.AST) -> Iterable[ast.AST]:
        """Returns the nodes in it that are still to be looked at."""
        match node:
            case ast.Name(id=name, ctx=context):
                (self.used if isinstance(context, ast.Load) else self.variables).add(name)
                self.reads_its_path |= name in ("__file__", "__name__")
                self.spells_anything |= name in ("chr", "format", "open")
                return ()
            case ast.Constant(value=value):
                self.strings += [value] if isinstance(value, str) else []
                return ()
            case ast.JoinedStr(values=values):
                self.strings.append("".join(map(_as_pattern, values)))
                return [one for one in values if isinstance(one, ast.FormattedValue)]
            case ast.Attribute(attr=name, ctx=context):
                (self.used if isinstance(context, ast.Load) else self.variables).add(name)
                self.reads_own_names |= name == "__name__"
                self._note_cut(name, None)
            case (
                ast.Call(func=ast.Attribute(attr="getLogger"))
                | ast.Compare(left=ast.Name(id="__name__"))
                | ast.Raise()
                | ast.keyword(arg="help")
            ):
                return ()
            case ast.Call(func=ast.Name(id="open"), args=args, keywords=keywords):
                return [*args, *keywords]  # It writes: a job that reads a file is always evaluated.
            case ast.Call(func=ast.Attribute(value=owner, attr=name), args=args, keywords=keywords):
                self.used.add(name)
                self._note_cut(name, args)
                is_empty = isinstance(owner, ast.Constant) and owner.value == ""
                self.spells_anything |= name == "join" and is_empty
                self.has_names_as_strings |= name == "update" and bool(keywords)
                return [owner, *args, *keywords]
            case ast.Expr() if does_nothing(node):
                return ()
            case ast.Slice(step=step):
                self.slices = True
                self.spells_anything |= step is not None
            case ast.keyword(arg=name) | ast.arg(arg=name):
                self.variables.add(name or "")
            case ast.arguments(kwarg=ast.arg()):
                self.has_names_as_strings = True
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                self.defined.add(name)
            case ast.alias(name=name) | ast.ImportFrom(module=str() as name):
                self.used.update(name.split("."))
                self._note_cut(name, None)
        return ast.iter_child_nodes(node)

    def _note_cut(self, method: str, args: Sequence[ast.expr] | None) -> None:
        """`args` is None if the method is not called here."""
        if method in ("strip", "lstrip", "rstrip"):
            self.slices |= args != []
        elif method in _CUTTING:
            self.splits |= "split" in method
            match args:
                case [] | [ast.Dict() | ast.List(), *_]:  # It cuts at white space, or is a frame's method.
                    pass
                case [ast.Constant(value=str() as mark), *_] if method != "sub":
                    self.marks.add(mark)
                case [ast.Constant(value=str() as pattern), *_] if WORD.fullmatch(pattern.replace(r"\b", "")):
                    self.marks.add(pattern.replace(r"\b", ""))
                case _:
                    self.cuts_anywhere = True


def _as_pattern(part: ast.expr) -> str:
    """A piece of an f-string as `str.format` would have it."""
    if isinstance(part, ast.FormattedValue) and isinstance(part.format_spec, ast.JoinedStr):
        spec = (one.value if isinstance(one, ast.Constant) else "9" for one in part.format_spec.values)
        return "{:" + "".join(map(str, spec)) + "}"
    return str(part.value) if isinstance(part, ast.Constant) else "{}"


def _lowered(words: set[str]) -> set[str]:
    return {word.lower() for word in words} - {""}


class PossibleWords:
    """The words in the strings of some code, and all that can be joined from its short strings.

    >>> code = ast.parse('kind = "order"; x = f"from weekly join {kind}s_daily_v{n}"')
    >>> words = PossibleWords([code], [], [])
    >>> [words.may_spell(word) for word in ("orders_daily_v2", "weekly", "order_weekly", "kind")]
    [True, True, False, False]
    """

    def __init__(self, modules: Iterable[ast.Module], paths: Iterable[str], settings: Iterable[str]) -> None:
        """`settings` are the strings that reach the code from our config and the catalog."""
        code = _Syntax(modules)
        patterns = "\n".join(code.strings)
        self._spells_anything = code.spells_anything or _GIVES_LETTERS.search(patterns) is not None
        code.splits |= not code.used.isdisjoint(_PARSING)
        code.slices |= _SHORTENS.search(patterns) is not None
        self._called = {_GAP} if any(map(_CALLS_BY_NAME.fullmatch, code.used)) else set()
        # The words that may be a part of a table's name, those of SQL, and those of other long strings.
        self._parts = {*_STAND_INS, *WORD.findall(" ".join([*settings, *_names_as_text(code, paths)]))}
        self._in_sql: set[str] = set()
        self._in_phrases: set[str] = set()
        for string in code.strings:
            self._add_string(string)
        self._sliced = ""  # any stretch of this may be a name
        self._add_cuts(code)
        named = code.defined | code.variables if code.used & _NAMES_AS_TABLES else set()
        self._whole = _lowered(named | self._parts | self._in_sql | self._in_phrases)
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

    def _add_cuts(self, code: _Syntax) -> None:
        """Adds what is left of its words after `replace`, `split`, a slice and the like."""
        if code.cuts_anywhere or code.splits or code.slices or not all(map(WORD.fullmatch, code.marks)):
            self._parts |= self._in_phrases
        words = _lowered(self._parts | self._in_sql | self._in_phrases)
        if code.slices:
            self._sliced = " ".join(self._parts).lower()
        marks = set(WORD.findall(" ".join(code.marks).lower()))
        self._parts.update(
            left for mark in marks for word in words if mark in word for left in word.split(mark)
        )
        if code.cuts_anywhere or code.slices:
            cut = self._parts | self._in_sql if code.cuts_anywhere else self._parts
            self._parts.update(["_", *_PIECE.findall(" ".join(cut))])

    def may_spell(self, word: str) -> bool:
        if self._spells_anything or word in self._whole or word in self._sliced:
            return True
        return len(word) > _LONGEST_JOINED or self._joined_lengths(word)[-1] == len(word)

    def may_start(self, start: str) -> bool:
        """Whether it may spell a word that begins so."""
        if self._spells_anything or len(start) > _LONGEST_JOINED or start in self._sliced:
            return True
        rests = tuple(start[at:] for at in self._joined_lengths(start))
        return any(one.startswith(start) for one in self._whole) or any(
            part.startswith(rests) for part in self._parts
        )

    def may_call(self, function: str) -> bool:
        return function in self._called or (_GAP in self._called and self.may_spell(function))

    def _joined_lengths(self, name: str) -> list[int]:
        """The lengths of the beginnings of the name that can be put together."""
        # A digit may be computed, and a lone letter taken from any string, as in `f"{env[0]}_orders"`.
        runs = (run for run in _DIGIT_OR_LETTERS.finditer(name) if len(run[0]) == 1 or run[0] in self._sliced)
        free, parts, ends = dict(run.span() for run in runs), self._parts, {0}
        for at in range(len(name)):
            if at in ends:
                ends.update([end for end in range(at + 1, len(name) + 1) if name[at:end] in parts])
                ends.add(free.get(at, at))
        return sorted(ends)


def _names_as_text(code: _Syntax, paths: Iterable[str]) -> Iterator[str]:
    """The names in the code, and of its files, that it may turn into strings."""
    yield from filter(is_run_time, code.used | code.variables)  # as in `"orders_" + args.ds`
    yield from paths if code.reads_its_path else ()
    yield from code.defined if code.reads_own_names or code.used & {"locals", "globals"} else ()
    is_enum = any(name.endswith("Enum") for name in code.used)
    yield from code.variables if code.has_names_as_strings or is_enum or code.used & _NAMES_AS_STRINGS else ()
