"""Reads CREATE FUNCTION, PROCEDURE and MACRO up to the body: the name, the parameters and the options."""

import re
from typing import TYPE_CHECKING

from msgspec import Struct
from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.spelling import column_name
from callisto_dagster.sql.dialects import grammar_of
from callisto_dagster.sql.expressions.functions import type_of
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.skipping import opening_words, without_comments
from callisto_dagster.sql.parser.tokens import T, Tokens, spelling, word
from callisto_dagster.sql.records import CoarseType
from callisto_dagster.sql.records.datatypes import plainest_name, read_type

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

STRINGS = frozenset({T.STRING, T.RAW_STRING, T.HEREDOC_STRING, T.NATIONAL_STRING})
_OPENING = re.compile(
    r"(?:CREATE(?: OR (?:REPLACE|ALTER))?|ALTER)"
    r"(?: (?:LOCAL|TEMP|TEMPORARY|SECURE|AGGREGATE|EXTERNAL|TABLE|DATA METRIC))*"
    r" (FUNCTION|MACRO|PROCEDURE|PROC)(?: IF NOT EXISTS)?(?= )"
)
_CREATED = re.compile(
    r"CREATE\s++(?:OR\s++\w++\s++)?(TEMP\w*+\s++)?(?:SECURE\s++)?FUNCTION\s++(?:IF NOT EXISTS\s++)?"
    r"(?:[^\s(.]*+\.)*+(\w++)\s*+\("
)
_FILLERS = ("@", "AS", "READONLY")
_MODES = frozenset({"IN", "OUT", "INOUT", "INPUT", "OUTPUT", "VARIADIC"})
# The words that end a return type.
_OPTIONS = frozenset({
    "AS", "RETURN", "BEGIN", "LANGUAGE", "NOT", "NULL", "CALLED", "RETURNS", "STRICT", "VOLATILE",
    "IMMUTABLE", "STABLE", "MEMOIZABLE", "COMMENT", "EXECUTE", "DETERMINISTIC", "OPTIONS", "REMOTE",
    "SECURITY", "PARALLEL", "COST", "CONTAINS", "READS", "SET", "COPY", "LEAKPROOF",
})  # fmt: skip
# The options that leave a routine's results as they are.
_HARMLESS = re.compile(
    r"\b(COPY GRANTS|VOLATILE|IMMUTABLE|STABLE|MEMOIZABLE|CALLED ON NULL INPUT"
    r"|(NOT )?(DETERMINISTIC|LEAKPROOF)"
    r"|PARALLEL \w+|(COST|ROWS) \d+|CONTAINS SQL|READS SQL DATA|WITH SCHEMABINDING|EXECUTE AS OWNER"
    r"|(SQL )?SECURITY INVOKER|LANGUAGE \w+|(NOT )?NULL|(LOG|TRACE)_LEVEL = \w+( \w+)?)\b"
)
_OF_THE_RUNTIME = ("HANDLER", "RUNTIME_VERSION", "PACKAGES")
_DIALECTS_OF_SQL = ("SQL", "PLPGSQL")
_SAME_IN_A_SIGNATURE = {"decimal": "int", "char": "varchar", "float": "double", "text": "varchar"}


class Parameter(Struct):
    """A routine's parameter, or a column of the table that it returns."""

    name: str
    type: CoarseType = "unknown"
    declared: str | None = None
    default: exp.Expr | None = None
    mode: str = "IN"
    may_have_default: bool = False
    """Written `DEFAULT UNKNOWN`, for a routine from the account's views, which do not give defaults."""


class RoutineHeader(Struct):
    kind: str
    """`function` or `procedure`."""
    name: exp.Expr
    flags: frozenset[str]
    """The words up to the name, such as REPLACE, TEMPORARY and AGGREGATE."""
    parameters: list[Parameter]
    returns: Parameter | None = None
    columns: list[Parameter] | None = None
    """Those of a table function. Empty if its query decides them."""
    language: str = "SQL"
    options: str = ""
    """A hash of the options that bear on results, or empty."""
    handler: str = ""
    runs_as_caller: bool = False
    body: Tokens = []

    @property
    def is_sql(self) -> bool:
        return self.language in _DIALECTS_OF_SQL

    @property
    def is_temporary(self) -> bool:
        return not self.flags.isdisjoint(("TEMP", "TEMPORARY"))

    @property
    def inputs(self) -> list[Parameter]:
        return [one for one in self.parameters if one.mode != "OUT" or self.kind == "procedure"]

    @property
    def outputs(self) -> list[Parameter]:
        """The names that a procedural function may assign its result to."""
        return [one for one in self.parameters if one.mode in ("OUT", "INOUT")] or self.columns or []

    @property
    def required(self) -> int:
        return sum(one.default is None for one in self.inputs)


def signature_of(parameters: list[Parameter], dialect: str) -> str:
    """What tells overloads apart: the parameters' types, without their sizes."""
    if dialect not in ("snowflake", "postgres", "redshift"):
        return ""
    names = ((one.declared or "any").partition("(")[0] for one in parameters)
    return ", ".join(_SAME_IN_A_SIGNATURE.get(name, name) for name in names)


def shadowed_names(sql: str, dialect: str, is_own_script: bool) -> frozenset[str]:
    """The functions that this SQL creates, in capitals, whose names sqlglot would read as built-in ones.

    Snowflake refuses a name of its own. Elsewhere only a temporary function is sure not to be an overload.
    """
    if dialect != "snowflake" and not is_own_script:
        return frozenset()
    found = _CREATED.findall(sql.upper())
    known = grammar_of(dialect).parser_class.FUNCTIONS
    return frozenset(
        name for temporary, name in found if name in known and (temporary or dialect == "snowflake")
    )


def read_header(tokens: Tokens, parser: "ScriptParser") -> RoutineHeader | None:
    opening = _OPENING.match(opening_words(tokens[:12]))
    if opening is None or (word(tokens, 0) == "ALTER" and not parser.is_tsql):
        return None
    start = opening.group().count(" ") + 1
    end = cut.after_name(tokens, start)
    name = parser.table(tokens[start:end])
    if word(tokens, end) == "(":
        after = cut.after_group(tokens, end)
        listed = tokens[end + 1 : after - 1]
    else:  # T-SQL needs no parentheses.
        after = next((at for at in range(end, len(tokens)) if _ends_bare_list(tokens, at)), len(tokens))
        listed = tokens[end:after]
    parameters = read_parameters(listed, parser)
    if name is None or parameters is None:
        return None
    kind = "procedure" if opening[1].startswith("PROC") else "function"
    header = RoutineHeader(kind, name, frozenset(opening.group().split()), parameters)
    header.columns = [] if "TABLE" in header.flags else None
    _read_options(header, without_comments(tokens[after:]), parser)
    if "EXTERNAL" in header.flags or not header.body:
        header.language = header.language if not header.is_sql else "EXTERNAL"
    outputs = [one for one in parameters if one.mode in ("OUT", "INOUT")]
    if kind == "function" and outputs[1:]:
        header.columns = outputs
    return header


def _ends_bare_list(tokens: Tokens, at: int) -> bool:
    return word(tokens, at) in ("AS", "WITH") and word(tokens, at - 2) != "@"


def read_parameters(tokens: Tokens, parser: "ScriptParser") -> list[Parameter] | None:
    """None if one of them cannot be read."""
    found = [_parameter(without_comments(item), parser) for item in _items(tokens)] if tokens else []
    return None if None in found else [one for one in found if one]


def _items(tokens: Tokens) -> list[Tokens]:
    """The parts between a list's commas, other than those inside `STRUCT<...>`."""
    commas, depth = [], 0
    for at in cut.top_level(tokens):
        sign = word(tokens, at)
        depth += sign == "<" and word(tokens, at - 1) in ("STRUCT", "ARRAY", "MAP", "TABLE", "RANGE")
        depth -= sign == ">" and depth > 0
        if sign == "," and not depth:
            commas.append(at)
    return cut.between(tokens, commas)


def _is_mode(tokens: Tokens, at: int, dialect: str) -> bool:
    """IN, OUT and the like come before or after the name, or last in T-SQL. `input` may also be a name."""
    if word(tokens, at) not in _MODES or word(tokens, at - 1) == "@":
        return False
    if at == 0:
        return dialect != "snowflake" and word(tokens, 0) not in ("INPUT", "OUTPUT")
    return at == 1 or (dialect in ("tsql", "fabric") and at == len(tokens) - 1)


def _parameter(tokens: Tokens, parser: "ScriptParser") -> Parameter | None:
    signs = (at for at in cut.top_level(tokens) if word(tokens, at) in ("DEFAULT", "=", ":="))
    sign = next(signs, len(tokens))
    places = [at for at in range(sign) if _is_mode(tokens[:sign], at, parser.dialect)]
    modes = [word(tokens, at) for at in places]
    kept = [tokens[at] for at in range(sign) if at not in places and word(tokens, at) not in _FILLERS]
    given = [token for token in tokens[sign + 1 :] if word([token], 0) not in ("OUT", "OUTPUT")]
    is_unknown = len(given) == 1 and word(given, 0) == "UNKNOWN"
    default = parser.expression(given) if given and not is_unknown else None
    if not kept or (given and default is None and not is_unknown):
        return None
    name = column_name(kept[0].text, kept[0].token_type is T.IDENTIFIER, parser.dialect)
    # In Postgres and Redshift, and in any DROP, a parameter may be a type alone.
    is_unnamed = parser.dialect != "duckdb" and (len(kept) == 1 or word(kept, 1) in ("(", "[", "WITH"))
    found = typed("" if is_unnamed else name, kept if is_unnamed else kept[1:], parser)
    found.default, found.mode = default, next(iter(modes), "IN").replace("OUTPUT", "OUT")
    found.may_have_default = is_unknown
    return found


def typed(name: str, kind: Tokens, parser: "ScriptParser") -> Parameter:
    if not kind or word(kind, 0) == "ANY TYPE":
        return Parameter(name)
    opening, closing = cut.tokens_for("CAST ( NULL AS", kind[0]), cut.tokens_for(")", kind[-1])
    cast = parser.expression([*opening, *kind, *closing])
    coarse, written = type_of(cast.to) if isinstance(cast, exp.Cast) else read_type(" ".join(spelling(kind)))
    return Parameter(name, coarse, plainest_name(written, parser.dialect))


def _read_options(header: RoutineHeader, tokens: Tokens, parser: "ScriptParser") -> None:
    """Reads all that follows the parameters. Options may come before the body, and after a quoted one."""
    options: Tokens = []
    at = 0
    while at < len(tokens):
        current, following = word(tokens, at), word(tokens, at + 1)
        end = at + 1
        if current == "RETURNS" and following != "NULL":
            end = _read_returns(header, tokens, at + 1, parser)
        elif current == "OPTIONS" and following == "(":
            end = cut.after_group(tokens, at + 1)
            listed = cut.items(tokens[at + 2 : end - 1])
            options += [token for item in listed if word(item, 0) != "DESCRIPTION" for token in item]
        elif current in ("RETURN", "BEGIN") or (current == "AS" and word(tokens, at - 1) != "EXECUTE"):
            start = at + (current == "AS")
            end = _end_of_body(tokens, start, parser.dialect)
            header.body = tokens[start:end]
        elif current == "LANGUAGE" and at + 1 < len(tokens):
            header.language, end = tokens[at + 1].text.upper(), at + 2
        else:
            if current == "HANDLER" and at + 2 < len(tokens):
                header.handler = tokens[at + 2].text
            if current in _OF_THE_RUNTIME and header.kind == "procedure" and word(tokens, -2) == "AS":
                end = cut.after_group(tokens, at + 2)  # Its code is followed, whatever runs it.
            else:
                options.append(tokens[at])
        at = end
    said = " ".join(spelling(options)).replace("RETURNS NULL ON NULL INPUT", "STRICT")
    header.runs_as_caller = "EXECUTE AS CALLER" in said or "RESTRICTED CALLER" in said
    # Snowflake takes options in several orders.
    words = sorted(_HARMLESS.sub("", said).split())
    header.options = digest(*words) if words else ""


def _end_of_body(tokens: Tokens, start: int, dialect: str) -> int:
    if start < len(tokens) and tokens[start].token_type in STRINGS:
        return start + 1
    is_grouped = dialect == "bigquery" and word(tokens, start) == "("
    after = cut.after_group(tokens, start) if is_grouped else len(tokens)
    return after if word(tokens, after) == "OPTIONS" else len(tokens)


def _read_returns(header: RoutineHeader, tokens: Tokens, start: int, parser: "ScriptParser") -> int:
    """Reads the return type that starts here, and gives the position after it."""
    rest = tokens[start:]
    ends = (at for at in cut.top_level(rest) if at and _starts_an_option(rest, at))
    kind = rest[: next(ends, len(rest))]
    table = next((at for at in range(3) if word(kind, at) == "TABLE"), None)
    if table is not None:
        header.columns = read_parameters(kind[table + 2 : -1], parser) or []
    elif word(kind, 0) == "SETOF":
        header.columns = []
    else:
        header.returns = typed("", kind, parser)
    return start + len(kind)


def _starts_an_option(tokens: Tokens, at: int) -> bool:
    if word(tokens, at - 1) in ("<", ","):  # a field of a struct
        return False
    is_with = word(tokens, at) == "WITH" and word(tokens, at + 1) not in ("TIME", "LOCAL")
    return word(tokens, at) in _OPTIONS or word(tokens, at + 1) == "=" or is_with
