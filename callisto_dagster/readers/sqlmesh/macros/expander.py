"""Expands the `@` macros in tokens. A condition that depends on a setting is noted, and can be forced."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial, reduce
from typing import TYPE_CHECKING

from callisto_dagster.model.code import Skipped, TemplateBranch
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.lines import at_line
from callisto_dagster.readers.sandbox.messages import SET_VARIABLE
from callisto_dagster.readers.sqlmesh.macros import builtins
from callisto_dagster.readers.sqlmesh.macros.conditions import constant, literal
from callisto_dagster.readers.sqlmesh.macros.variables import Variable, Variables
from callisto_dagster.readers.sqlmesh.tokens import (
    SqlMeshError,
    SqlMeshToken,
    Tokens,
    arguments,
    flattened,
    items,
    joined,
    name_of,
    split,
    text_of,
    tokenize,
)

if TYPE_CHECKING:
    from callisto_dagster.readers.sqlmesh.macros.project_macros import ProjectMacros

MAX_TOKENS = 1_000_000

_CLAUSES = {
    name: name.replace("_", " ")
    for name in ("with", "join", "where", "group_by", "having", "order_by", "limit")
}
_JOIN_WORDS = ("left", "right", "full", "inner", "outer", "cross", "natural", "semi", "anti")
_CLAUSE_STARTS = frozenset({
    *_JOIN_WORDS, *(f"@{name}" for name in _CLAUSES), "join", "where", "group", "having", "qualify", "window",
    "order", "limit", "offset", "union", "intersect", "except", "select",
})  # fmt: skip


class Expander:
    def __init__(
        self,
        variables: Variables,
        macros: "ProjectMacros",
        warehouse: builtins.MacroTables,
        forced: Mapping[str, bool],
    ) -> None:
        self.variables, self._macros, self._warehouse, self._forced = variables, macros, warehouse, forced
        self.branches: dict[TemplateBranch, None] = {}
        self.skipped: list[Skipped] = []
        self._functions: dict[str, Tokens] = {}  # the lambdas that @DEF names
        self._written = 0

    def expand(self, tokens: Tokens) -> list[SqlMeshToken]:
        found: list[SqlMeshToken] = []
        at = 0
        while at < len(tokens):
            token, following = tokens[at], tokens[at + 1] if at + 1 < len(tokens) else None
            at += 1
            name = token.word[1:] if token.text.startswith("@") else ""
            if name.isidentifier() and following and following.text == "(" and self._is_call(name, following):
                at += 1
                if name in _CLAUSES:
                    at = self._clause(name, tokens, at, found)
                    continue
                new = self._call(name, following.inner or (), token.line)
            elif token.inner is not None:
                new = [token._replace(inner=self.expand(token.inner))]
            elif "@" in token.text and token.kind != "jinja":
                new = self._substituted(token, found[-1] if found else None, following)
            else:
                found.append(token)
                continue
            self._spend(len(new), token.line)
            found += [new[0]._replace(is_spaced=token.is_spaced), *new[1:]] if new else []
        return _without_spare_commas(found)

    def tokens(self, sql: str, line: int) -> list[SqlMeshToken]:
        return tokenize(at_line(sql, line), self.variables.dialect)

    def _spend(self, count: int, line: int) -> None:
        self._written += count + 1
        if self._written > MAX_TOKENS:
            raise SqlMeshError(f"its macros write more than {MAX_TOKENS:,} tokens", line, "Simplify them.")

    def _is_call(self, name: str, bracket: SqlMeshToken) -> bool:
        is_variable = name in self.variables.local or name in self.variables.configured
        is_stage = any(one.word in ("file_format", "pattern") for one in (bracket.inner or ())[:1])
        return not (bracket.is_spaced and (is_variable or is_stage))

    def _substituted(
        self, token: SqlMeshToken, before: SqlMeshToken | None, after: SqlMeshToken | None
    ) -> Tokens:
        text, variables = token.text, self.variables
        if token.kind == "quoted":
            is_template = (
                text[0] == "@" or text[0] == "`" or (text[0] == '"' and variables.dialect != "bigquery")
            )
            return [token._replace(text=variables.filled(text.removeprefix("@")))] if is_template else [token]
        is_part = "." in (before and before.text, after and after.text)
        if text[1:].isidentifier() and text[0] == "@" and not is_part:
            if (value := variables.get(text[1:], token.line)) is not None:
                self._spend(sum(1 for _ in flattened(value)), token.line)
                return value
        elif "@" not in (filled := variables.filled(text)):
            self._spend(len(filled) // 10, token.line)
            return self.tokens(filled, token.line)
        is_stage = variables.dialect == "snowflake" and before and before.word in ("from", "into", "join")
        if (is_stage and "{" not in text) or text.strip("@") == "" or text.startswith("@@"):
            return [token]
        is_retired = text.partition("@")[2].strip("{}").lower() in variables.retired
        reason = f"the variable {code('@' + text.partition('@')[2])} is not defined"
        raise SqlMeshError(
            reason, token.line, "Define it." if is_retired else SET_VARIABLE, is_refused=is_retired
        )

    def _call(self, name: str, given: Tokens, line: int) -> Tokens:
        own: Callable[..., Tokens] | None = getattr(self, f"_macro_{name}", None)
        try:
            if name in self._functions:
                return self._apply(self._functions[name], *split(self.expand(given)))
            if own and not self._macros.defines(name):
                return own(line, *split(given))
            args, keywords = arguments(self.expand(given))
            if name in builtins.BUILTINS and not self._macros.defines(name):
                return self.tokens(builtins.BUILTINS[name](self._warehouse, *args, **keywords), line)
        except (TypeError, ValueError, IndexError, KeyError, StopIteration) as error:
            raise SqlMeshError(f"its arguments for {code('@' + name)} are not understood", line) from error
        except LookupError as error:
            reason = f"{code('@' + name)} needs the columns of {code(str(error))}, which are not all known"
            raise SqlMeshError(reason, line, "List them in `external_models.yaml`.") from error
        results = self._macros.call(name, args, keywords, self.variables, self.skipped, line)
        return self.expand(joined(self.tokens(sql, line) for sql in results))

    def holds(self, condition: Tokens, arms: tuple[Tokens, Tokens]) -> bool:
        """`arms` are the code for false and for true."""
        start = len(self.variables.reads)
        sql, taken = text_of(self.expand(condition)), None
        with suppress(ValueError):
            taken = bool(constant(sql, self.variables.dialect))
        settings = tuple(dict.fromkeys(self.variables.reads[start:]))
        if not settings and taken is None:
            raise SqlMeshError("the condition of a macro cannot be worked out", condition[0].line)
        taken = taken is not False
        if settings:
            key = digest(
                *(one.word or one.text for one in flattened(condition)),
                sql if self.variables.local.maps[1:] else "",
            )
            if key in self._forced:
                return self._forced[key]
            other = digest(*(one.word or one.text for one in flattened(arms[not taken])))
            self.branches[TemplateBranch(key, not taken, settings, other)] = None
        return taken

    def _clause(self, name: str, tokens: Tokens, start: int, found: list[SqlMeshToken]) -> int:
        """Handles `@WHERE(condition) ...` and the like, and gives the place to go on from."""
        ends = (at for at in range(start, len(tokens)) if _starts_clause(tokens, at))
        end = next(ends, len(tokens))
        if self.holds(tokens[start - 1].inner or tokens[start - 1 : start], ((), tokens[start:end])):
            found += self.tokens(_CLAUSES[name], tokens[start - 1].line)
            return start
        while name == "join" and found and found[-1].word in _JOIN_WORDS:
            found.pop()
        return end

    def _apply(self, function: Tokens, *args: Tokens) -> Tokens:
        """Calls a lambda. Its parameters stand for the arguments as bare names too."""
        if function[1].text != "->":
            raise ValueError("no lambda")
        names = [name_of(one).lower() for one in items(function[:1])]
        given = dict(zip(names, items(args[0]) if len(names) > len(args) else args, strict=False))
        outer = self.variables.local
        self.variables.local = outer.new_child({name: Variable(value) for name, value in given.items()})
        try:
            return self.expand(_as_variables(function[2:], set(given)))
        finally:
            self.variables.local = outer

    def _items(self, given: tuple[Tokens, ...]) -> list[Tokens]:
        return items(self.expand(joined(given)))

    def _macro_each(self, line: int, *args: Tokens) -> Tokens:
        return joined(self._apply(args[-1], item) for item in self._items(args[:-1]))

    def _macro_filter(self, line: int, *args: Tokens) -> Tokens:
        found = self._items(args[:-1])
        return joined(item for item in found if self.holds(self._apply(args[-1], item), ((), item)))

    def _macro_reduce(self, line: int, *args: Tokens) -> Tokens:
        return reduce(partial(self._apply, args[-1]), self._items(args[:-1]))

    def _macro_if(self, line: int, condition: Tokens, then: Tokens, *others: Tokens) -> Tokens:
        # A statement has no other arm, and may have commas of its own.
        is_statement = then[0].word in (
            "alter",
            "create",
            "grant",
            "revoke",
            "insert",
            "update",
            "merge",
            "drop",
        )
        is_statement &= not others or others[0][0].word != then[0].word
        arms = ([], joined([then, *others])) if is_statement else (joined(others), then)
        return self.expand(arms[self.holds(condition, arms)])

    def _macro_def(self, line: int, name: Tokens, value: Tokens) -> Tokens:
        if len(value) > 2 and value[1].text == "->" and value[2].kind != "quoted":
            self._functions[name_of(name).lower()] = value
        else:
            start = len(self.variables.reads)
            tokens = self.expand(value)
            self.variables.local[name_of(name).lower()] = Variable(
                tokens, tuple(self.variables.reads[start:])
            )
        return []

    def _macro_var(self, line: int, name: Tokens, default: Tokens = ()) -> Tokens:
        value = self.variables.setting(name_of(self.expand(name)).lower(), line)
        return value or self.expand(default) or self.tokens("NULL", line)

    def _macro_blueprint_var(self, line: int, name: Tokens, default: Tokens = ()) -> Tokens:
        found = self.variables.local.get(name_of(name).lower())
        return found.tokens if found else self.expand(default) or self.tokens("NULL", line)

    def _macro_eval(self, line: int, expression: Tokens) -> Tokens:
        return self.tokens(literal(constant(text_of(self.expand(expression)), self.variables.dialect)), line)

    def _macro_sql(self, line: int, text: Tokens, into: Tokens = ()) -> Tokens:
        return self.expand(self.tokens(self.variables.filled(name_of(self.expand(text))), line))

    def _macro_union(self, line: int, *given: Tokens) -> Tokens:
        first = self.expand(given[0])
        has_condition = first[0].word in ("true", "false") or any(
            one.kind == "sign" and one.text != "." for one in first
        )
        takes_others = not has_condition or self.holds(given[0], ((), joined(given[1:])))
        args = split(self.expand(joined(given[has_condition:])))
        kind = name_of(args.pop(0)).lower() if args[0][0].text.startswith("'") else "all"
        return self.tokens(
            builtins.union(self._warehouse, *args, is_all=kind == "all", takes_others=takes_others), line
        )

    def _macro_resolve_template(self, line: int, *given: Tokens) -> Tokens:
        args, keywords = arguments(joined(given))
        this_model = text_of(self.variables.local["this_model"].tokens)
        return self.tokens(
            builtins.resolve_template(self._warehouse, *args, **keywords, this_model=this_model), line
        )


def _starts_clause(tokens: Tokens, at: int) -> bool:
    is_function = (
        tokens[at].word in ("left", "right") and tokens[at + 1 : at + 2] and tokens[at + 1].text == "("
    )
    return tokens[at].word in _CLAUSE_STARTS and not is_function and tokens[at - 1].text != "."


def _as_variables(tokens: Tokens, names: set[str]) -> list[SqlMeshToken]:
    """Writes `@x` for each bare `x`, unless it is the name of a function or of an argument."""
    found = []
    for at, token in enumerate(tokens):
        following = tokens[at + 1].text if at + 1 < len(tokens) else ""
        if token.inner is not None:
            token = token._replace(inner=_as_variables(token.inner, names))
        elif token.word in names and following not in ("(", "->", ":="):
            token = token._replace(text=f"@{token.text}")
        found.append(token)
    return found


def _without_spare_commas(tokens: list[SqlMeshToken]) -> list[SqlMeshToken]:
    """A macro that gives nothing leaves its comma, and SQLMesh allows a last comma in every dialect."""
    kept: list[SqlMeshToken] = []
    for token in tokens:
        if token.word == "from" and kept and kept[-1].text == ",":
            kept.pop()
        if token.text != "," or (
            kept and kept[-1].text != "," and kept[-1].word not in ("select", "by", "distinct")
        ):
            kept.append(token)
    return kept[:-1] if kept and kept[-1].text == "," else kept
