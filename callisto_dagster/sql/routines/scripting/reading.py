"""Turns the structure of procedural SQL into statements that bind themselves."""

from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.model.spelling import column_name
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.skipping import skipped_part
from callisto_dagster.sql.parser.tokens import T, Tokens, spelling, word
from callisto_dagster.sql.routines.header import STRINGS, typed
from callisto_dagster.sql.routines.scripting import control, variables
from callisto_dagster.sql.routines.scripting.dynamic import Execute
from callisto_dagster.sql.routines.scripting.structure import (
    BlockSyntax,
    BranchSyntax,
    LoopSyntax,
    Part,
    StructureError,
    StructureParser,
    opens_structure,
)

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser, Statement

_DO_NOTHING = frozenset({"NULL", "CLOSE", "AWAIT", "CANCEL"})
_EXITS = {"BREAK": "BREAK", "EXIT": "BREAK", "LEAVE": "BREAK", "CONTINUE": "CONTINUE", "ITERATE": "CONTINUE"}
_TELEMETRY = ("SYSTEM$LOG", "SYSTEM$ADD_EVENT", "SYSTEM$SET_SPAN")
_LISTINGS = ("SHOW", "DESC", "DESCRIBE", "LIST", "LS")
_LOG_LEVELS = ("NOTICE", "INFO", "DEBUG", "LOG", "WARNING")
_STATEMENTS = frozenset({"CALL", "EXECUTE", "SHOW", "DESC", "DESCRIBE", *cut.STARTERS}) - {"SELECT", "WITH"}
_AFTER_INTO = ("FROM", "WHERE", "USING", "LIMIT", "GROUP BY", "ORDER BY", "UNION")


def read_scripting(tokens: Tokens, parser: "ScriptParser") -> bool:
    if parser.is_tsql:
        return False
    if word(tokens, 0) == "CALL" and (action := ScriptingReader(parser).into(tokens)):
        parser.add(action, tokens)
        return True
    if not opens_structure(tokens, 0, parser.dialect):
        return word(tokens, 0) in ("EXECUTE", "DO") and ScriptingReader(parser).execute(tokens)
    try:
        part = StructureParser(tokens, 0, parser.dialect).whole()
    except StructureError:
        return False
    ScriptingReader(parser).add(part)
    return True


def with_numbered_markers(tokens: Tokens) -> Tokens:
    """Each `?` becomes `:_1`, `:_2` and so on, which USING fills."""
    numbered: Tokens = []
    number = 0
    for token in tokens:
        if token.token_type is T.PLACEHOLDER:
            number += 1
            numbered += cut.tokens_for(f": _{number}", token)
        else:
            numbered.append(token)
    return numbered


def _find(tokens: Tokens, *words: str) -> int:
    return next((at for at in cut.top_level(tokens) if word(tokens, at) in words), len(tokens))


def _unwrapped(tokens: Tokens) -> Tokens:
    while word(tokens, 0) == "(" and cut.after_group(tokens, 0) == len(tokens):
        tokens = tokens[1:-1]
    return tokens


class ScriptingReader:
    def __init__(self, parser: "ScriptParser") -> None:
        self._parser = parser
        self._assigned: list[str] = []
        self._resultsets: set[str] = set()

    def add(self, part: Part) -> None:
        if isinstance(part, BlockSyntax):
            self._block(part)
        elif isinstance(part, BranchSyntax):
            self._branch(part)
        elif isinstance(part, LoopSyntax):
            self._loop(part)
        elif part and not self._own_statement(part):
            self._parser.read_statement(part)

    def _add_all(self, parts: list[Part]) -> None:
        for part in parts:
            if isinstance(part, list) and word(part, 0) in _LISTINGS:  # harmless, but for RESULT_SCAN
                self._parser.skipped += self._parser.placed(
                    [skipped_part(f"the {word(part, 0)} statement", part)]
                )
            self.add(part)

    def _body(self, *parts: Part) -> list["Statement"]:
        with self._parser.apart() as statements:
            self._add_all(list(parts))
        return statements

    def _expression(self, tokens: Tokens, near: Tokens) -> exp.Expr:
        found = self._parser.checked_expression(tokens) if tokens else None
        if not tokens:
            self._parser.note("unparsable", "an expression is missing", near)
        return found or exp.Null()

    def _name(self, tokens: Tokens) -> str:
        """A variable that is about to get a value."""
        last = tokens[-1]
        name = column_name(last.text, last.token_type is T.IDENTIFIER, self._parser.dialect)
        self._assigned.append(name)
        return name

    def _block(self, block: BlockSyntax) -> None:
        declared = [tokens[0].text.lower() for tokens in block.declarations if tokens]
        self._parser.add(control.BeginBlock(declared), block.opening)
        for tokens in filter(None, block.declarations):
            self._parser.add(self._declaration(tokens), tokens)
        self._add_all(block.body)
        handlers = [(" ".join(spelling(arm.test)), self._body(*arm.body)) for arm in block.handlers]
        self._parser.add(control.EndBlock(list(handlers)), block.opening)

    def _branch(self, branch: BranchSyntax) -> None:
        arms: list[tuple[exp.Expr | None, control.Body]] = []
        for arm in branch.arms:
            test = self._expression(arm.test, branch.opening) if arm.test else None
            if test and branch.subject:
                test = exp.EQ(this=self._expression(branch.subject, branch.opening), expression=test)
            arms.append((test, self._body(*arm.body)))
        self._parser.add(control.ScriptBranch(arms), branch.opening)

    def _loop(self, loop: LoopSyntax) -> None:
        kind, head = word(loop.opening, 0), loop.opening[1:]
        variable, tests = None, [head] if head else []
        source: control.Body | str | None = None
        if kind in ("FOR", "FOREACH") and len(head) > 2:
            variable, over = self._name(head[:1]), _unwrapped(head[2:])
            if word(over, 0) in ("REVERSE", "ARRAY"):
                kind, over = f"{kind} {word(over, 0)}", over[1:]
            if len(over) == 1 and kind == "FOR":
                source = over[0].text.lower()
            elif word(over, 0) in ("SELECT", "WITH", "EXECUTE"):
                source = self._body(over)
            tests = _range(over)
        bounds = [] if source else [self._expression(test, loop.opening) for test in tests]
        start = len(self._assigned)
        until = [[*cut.tokens_for("EXIT WHEN", loop.until[0]), *loop.until]] if loop.until else []
        action = control.Loop(kind, variable, bounds, source, self._body(*loop.body, *until))
        action.assigned = list(dict.fromkeys(self._assigned[start:]))
        self._parser.add(action, loop.opening)

    def _own_statement(self, tokens: Tokens) -> bool:
        """Reads a statement that only procedural SQL has. False for one of plain SQL."""
        first, parser = word(tokens, 0), self._parser
        if first in _DO_NOTHING or (first == "RAISE" and word(tokens, 1) in _LOG_LEVELS):
            return True
        if first.startswith(_TELEMETRY):
            return True
        if first == "ASYNC":
            self.add(_unwrapped(tokens[1:]))
        elif first == "PERFORM" or first.startswith("SYSTEM$"):
            parser.read_statement([*cut.tokens_for("SELECT", tokens[0]), *tokens[first == "PERFORM" :]])
        elif action := self._action(tokens):
            parser.add(action, tokens)
        else:
            return False
        return True

    def _action(self, tokens: Tokens) -> ObjectStatement | None:
        first, rest = word(tokens, 0), tokens[1:]
        if word(tokens, 1) in (":=", "="):
            return self._assignment(self._name(tokens[:1]), tokens[2:], tokens)
        is_variable = (
            first == "DECLARE" and self._parser.dialect == "mysql" and word(rest, 1) not in ("HANDLER", ",")
        )
        if (first == "LET" or is_variable) and rest:
            return self._declaration(rest)
        if first == "SET" and word(tokens, 2) == "=" and self._parser.dialect in ("bigquery", "mysql"):
            return self._assignment(self._name(rest[:1]), tokens[3:], tokens)
        if first == "GET" and "DIAGNOSTICS" in spelling(rest[:2]) and len(rest) > 3:
            return self._assignment(self._name(rest[:-2]), cut.tokens_for("ROW_COUNT", rest[-1]), tokens)
        if first in _EXITS:
            when = _find(rest, "WHEN")
            test = self._expression(rest[when + 1 :], tokens) if when < len(rest) else None
            return control.Exit(" ".join([_EXITS[first], *spelling(rest[:when])]), test)
        if first in ("RAISE", "SIGNAL", "RESIGNAL", "ROLLBACK"):
            return control.Rollback() if first == "ROLLBACK" else control.Raise()
        if first == "RETURN":
            return self._return(rest)
        if first == "OPEN" and rest and word(rest, 1) in ("", "USING"):
            return variables.OpenCursor(rest[0].text.lower(), self._list(rest[2:]))
        return self.into(tokens) if first in ("SELECT", "WITH", "CALL", "EXECUTE", "FETCH") else None

    def _list(self, tokens: Tokens) -> list[exp.Expr]:
        """The values after USING. BigQuery may name them."""
        found = []
        for item in filter(None, cut.items(_unwrapped(tokens))):
            is_named = word(item, -2) == "AS"
            value = self._expression(item[:-2] if is_named else item, item)
            found.append(exp.alias_(value, item[-1].text) if is_named else value)
        return found

    def _declaration(self, tokens: Tokens) -> ObjectStatement:
        name = self._name(tokens[:1])
        sign = _find(tokens, ":=", "DEFAULT", "=", "FOR")
        kind = [token for token in tokens[1:sign] if word([token], 0) != "CONSTANT"]
        value = tokens[sign + 1 :]
        if word(kind, 0) == "CURSOR":
            if len(value) == 1:
                return variables.DeclareCursor(name, [], value[0].text.lower())
            return variables.DeclareCursor(name, self._body(with_numbered_markers(_unwrapped(value))))
        if word(kind, 0) == "RESULTSET":
            self._resultsets.add(name)
        if word(kind, 0) in ("RESULTSET", "EXCEPTION") or not kind:
            return self._assignment(name, value or cut.tokens_for("NULL", tokens[0]), tokens)
        if word(_unwrapped(value), 0) in _STATEMENTS:
            return self._assignment(name, value, tokens)
        given = self._expression(value, tokens) if value else exp.Null()
        return variables.Assign(name, given, typed(name, kind, self._parser))

    def _assignment(self, name: str, value: Tokens, near: Tokens) -> ObjectStatement:
        inner = _unwrapped(value[1:] if word(value, 0) == "ASYNC" else value)
        is_query = word(inner, 0) in ("SELECT", "WITH")
        is_statement = word(inner, 0) in _STATEMENTS and len(inner) < len(value) and word(inner, 1) != "("
        if name in self._resultsets and (is_query or is_statement):
            return variables.AssignRows(name, self._body(inner))
        if is_statement:
            return variables.AssignInto([name], self._body(inner))
        return variables.Assign(name, self._expression(value, near))

    def _return(self, rest: Tokens) -> ObjectStatement:
        first, inner = word(rest, 0), _unwrapped(rest[1:])
        if first == "TABLE" and word(inner, 0) == "RESULTSET_FROM_CURSOR":
            inner = _unwrapped(inner[1:])
        if first in ("TABLE", "QUERY") and inner:
            source = inner[0].text.lower() if len(inner) == 1 else self._body(inner)
            return control.Return(source, goes_on=first == "QUERY")
        value = rest[1:] if first == "NEXT" else rest
        return control.Return(self._expression(value, rest) if value else None, goes_on=first == "NEXT")

    def into(self, tokens: Tokens) -> ObjectStatement | None:
        at = _find(tokens, "INTO")
        if (
            at + 1 >= len(tokens)
            or word(tokens, at - 1) in ("INSERT", "MERGE")
            or word(tokens, at + 1) == "TEMP"
        ):
            return None
        end = at + _find(tokens[at:], *_AFTER_INTO)
        names = [self._name(item) for item in cut.items(tokens[at + 1 : end]) if item]
        if word(tokens, 0) == "FETCH":
            return variables.CursorFetch(tokens[at - 1].text.lower(), names)
        return variables.AssignInto(names, self._body([*tokens[:at], *tokens[end:]]))

    def execute(self, tokens: Tokens) -> bool:
        """EXECUTE IMMEDIATE, PL/pgSQL's EXECUTE, and Postgres' DO."""
        parser, is_immediate = self._parser, word(tokens, 1) == "IMMEDIATE"
        if word(tokens, 2) == "FROM" or not (is_immediate or parser.dialect in ("postgres", "redshift")):
            return False
        if action := self.into(tokens):
            parser.add(action, tokens)
            return True
        rest = tokens[1 + is_immediate :]
        if word(tokens, 0) == "DO":
            rest = [token for token in rest if token.token_type in STRINGS][-1:]
        using = _find(rest, "USING")
        if len(rest) == 1 and rest[0].token_type in STRINGS and parser.may_quote:
            inner, body = parser.unquoted(rest)
            parser.statements += inner.statements_in(body)
        elif rest:
            parser.add(Execute(self._expression(rest[:using], tokens), self._list(rest[using + 1 :])), tokens)
        return bool(rest)


def _range(tokens: Tokens) -> list[Tokens]:
    """The bounds of `1 TO n`. PL/pgSQL's `1..n` comes as numbers that hold the dots."""
    marks = [at for at in cut.top_level(tokens) if word(tokens, at) in ("TO", "BY")]
    dots = next(
        (at for at in range(1, len(tokens)) if tokens[at - 1].text[-1:] == word(tokens, at) == "."), 0
    )
    if dots and not marks:
        return [tokens[: dots - (word(tokens, dots - 1) == ".")], tokens[dots + 1 :]]
    return cut.between(tokens, marks)
