"""Python files: SQL in their strings, and the names that DataFrame code uses."""

import ast
import re
from collections.abc import Collection, Iterator, Sequence

from callisto_dagster.fix.columns.sites import ReferenceSite, sql_sites, string_sites
from callisto_dagster.fix.patch import TextEdit, newline_of
from callisto_dagster.fix.text import NewName, bare, blank, word_pattern

_COMMENT_OR_STRING = re.compile(
    r"#[^\n]*+|(?P<prefix>\b[A-Za-z]{1,2})?(?P<quote>\"\"\"|'''|\"|')(?P<text>(?:\\.|(?!(?P=quote)).)*+)(?P=quote)",
    re.DOTALL,
)
_MAGIC = "# MAGIC"
_NAMES_A_TABLE = re.compile(r"\.(?:ref|source|table)\(\s*(?:['\"][^'\"]*['\"]\s*,\s*)?$")
_TAKES_A_TABLE = re.compile(r"(?i)(?:table\w*\s*[(=]|insertInto\()\s*$")
_ASSIGNED = re.compile(r"(?m)^[ \t]*(\w+)(?::[^=\n]+)? = (?:[\[(][^\[\]()]*)?\Z")
_LIBRARIES = ("spark", "snowpark", "pandas", "polars")
_MOST_CALLS = 2
_SPARK_READS = ("table", "ref", "source", "read", "read_stream", "load", "parquet")
_PANDAS_READ = re.compile(r"(?:pd|pandas)\.read_\w+|(?:.*\.)?read_(?:sql\w*|gbq)")
_POLARS_READ = re.compile(r"(?:pl|polars)\.(?:read|scan)_\w+|(?:.*\.)?read_database\w*")


def only_strings(text: str) -> str:
    """The text with spaces in place of all but its strings, what takes one as a table, and cells of SQL."""
    pieces, done = [], 0
    for found in _COMMENT_OR_STRING.finditer(text):
        kept = found[0] if found["quote"] else blank(found[0])
        if found[0].startswith(_MAGIC):
            kept = found[0].replace(_MAGIC, blank(_MAGIC), 1)
        before = text[done : found.start()]
        taker = _TAKES_A_TABLE.search(before[-80:])
        cue = taker[0] if taker else ""
        pieces += [blank(before.removesuffix(cue)), cue, kept]
        done = found.end()
    return "".join([*pieces, blank(text[done:])])


def string_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the content of each string stands."""
    return (found.span("text") for found in _COMMENT_OR_STRING.finditer(text) if found["quote"])


def python_sites(file: str, text: str, words: Collection[str]) -> Iterator[ReferenceSite]:
    attribute, done = re.compile(rf"(?<=[\w)\]]\.){word_pattern(*words)}(?!\s*\()"), 0
    for found in (*_COMMENT_OR_STRING.finditer(text), None):
        for name in attribute.finditer(text, done, found.start() if found else len(text)):
            line = text[text.rfind("\n", 0, name.start()) + 1 : name.start()]
            if not (line.endswith("self.") or line.lstrip().startswith(("import ", "from "))):
                yield ReferenceSite(file, *name.span(), name[0], is_bare=True)
        if found is None:
            return
        done = found.end()
        if found[0].startswith(_MAGIC):
            yield from sql_sites(file, found[0][len(_MAGIC) :], words, found.start() + len(_MAGIC))
        elif found["quote"] and not _NAMES_A_TABLE.search(text, max(found.start() - 80, 0), found.start()):
            # Braces and `%(name)s` name the program's own values.
            content = re.sub(r"\{[^{}]*\}|%\(\w+\)", lambda code: "?" * len(code[0]), found["text"])
            for site in string_sites(file, content, words, found.start("text"), found["quote"]):
                if not (site.is_bare and _is_shared_constant(text, found.start())):
                    yield site


def _is_shared_constant(text: str, start: int) -> bool:
    """Whether the string is in a variable with several uses, of which some may mean no column."""
    assigned = _ASSIGNED.search(text, max(start - 1000, 0), start)
    return assigned is not None and len(re.findall(rf"(?<![\w.'\"]){assigned[1]}\b(?!['\"])", text)) > 2


def renamed_after_reading(file: str, text: str, table: str, names: Sequence[NewName]) -> list[list[TextEdit]]:
    """The ways to give the DataFrame of a table its old names, right where the file gets it. Best first."""
    try:
        nodes = list(ast.walk(ast.parse(text.removeprefix("\ufeff"))))
    except (SyntaxError, ValueError, RecursionError):
        return []
    renames = dict(_as_written(name, text) for name in names)
    assigned = (node for node in nodes if isinstance(node, ast.Assign))
    values = {ast.unparse(target): node.value for node in assigned for target in node.targets}
    calls = [node for node in nodes if isinstance(node, ast.Call) and _names(node, table, values)]

    def after(call: ast.Call, library: str) -> TextEdit:
        end = _offset(text, call.end_lineno or call.lineno, call.end_col_offset or 0)
        return TextEdit(file, end, end, _renaming(library, renames))

    ways = [[after(call, library) for call in calls if (library := _library_of(ast.unparse(call.func)))]]
    # The file's own function may read it, or an asset may get it as an argument.
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    own = [call for call in calls if any(ast.unparse(call.func) == one.name for one in functions)]
    takers = [one for one in functions if any(argument.arg == table for argument in one.args.args)]
    for library in (name for name in _LIBRARIES if name in text):
        ways += [[after(call, library)] for call in own[:_MOST_CALLS]]
        statement = f"{table} = {table}{_renaming(library, renames)}"
        ways.append([_as_first_statement(file, text, one, statement) for one in takers])
    return [edits for edits in ways if edits]


def _offset(text: str, line: int, byte: int) -> int:
    """The position in the text of a place that `ast` gives."""
    source = text.removeprefix("\ufeff")
    lines = re.findall(r"[^\r\n]*(?:\r\n|\r|\n|$)", source)
    column = len(lines[line - 1].encode()[:byte].decode())
    return len(text) - len(source) + sum(map(len, lines[: line - 1])) + column


def _as_first_statement(file: str, text: str, function: ast.FunctionDef, statement: str) -> TextEdit:
    first = function.body[-1] if len(function.body) == 1 else function.body[bool(ast.get_docstring(function))]
    start, end = _offset(text, first.lineno, 0), _offset(text, first.lineno, first.col_offset)
    indent = text[start:end]
    return TextEdit(file, end, end, statement + (newline_of(text) + indent if indent.isspace() else "; "))


def _as_written(name: NewName, text: str) -> tuple[str, str]:
    """The new name and the old, in the letter case of the file's own strings."""
    used = re.search(rf"(?<=['\"]){word_pattern(bare(name.old))}(?=['\"])", text)
    old = used[0] if used else name.old_written
    return name.in_place_of(old), old


def _names(call: ast.Call, table: str, values: dict[str, ast.expr]) -> bool:
    """Whether the table's name is in the call's arguments, or in a variable among them."""
    given = [node for one in (*call.args, *(key.value for key in call.keywords)) for node in ast.walk(one)]
    assigned = [values[node.id] for node in given if isinstance(node, ast.Name) and node.id in values]
    nodes = (*given, *(node for value in assigned for node in ast.walk(value)))
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return any(re.search(word_pattern(table), string) for string in strings)


def _library_of(function: str) -> str:
    """Empty for a function that reads no table."""
    if _PANDAS_READ.fullmatch(function):
        return "pandas"
    if _POLARS_READ.fullmatch(function):
        return "polars"
    return "spark" if function.rpartition(".")[2] in _SPARK_READS and "." in function else ""


def _renaming(library: str, renames: dict[str, str]) -> str:
    pairs = [(_literal(new), _literal(old)) for new, old in renames.items()]
    mapping = "{" + ", ".join(f"{new}: {old}" for new, old in pairs) + "}"
    if library == "pandas":
        return f".rename(columns={mapping})"
    if library == "polars":
        return f".rename({mapping})"
    return "".join(f".withColumnRenamed({new}, {old})" for new, old in pairs)


def _literal(name: str) -> str:
    return repr(name) if '"' in name or "\\" in name else f'"{name}"'
