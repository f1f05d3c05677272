"""Follows a JavaScript procedure to the SQL that it sends. Both arms of an undecided branch are taken."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.javascript.expressions import VariableScope
from callisto_dagster.sql.javascript.interpreter import Closure, Interpreter, Jump
from callisto_dagster.sql.javascript.operators import operate
from callisto_dagster.sql.javascript.syntax import SyntaxNode
from callisto_dagster.sql.javascript.values import (
    UNDEFINED,
    JavaScriptError,
    Unknown,
    described,
    is_unknown,
)
from callisto_dagster.sql.routines.header import Parameter
from callisto_dagster.sql.routines.languages.lowering import Lowering, TooLongError
from callisto_dagster.sql.routines.scripting.control import Raise

Variables = dict[tuple[VariableScope, str], Any]
_THROW = Jump("throw_statement")
_HARMLESS_CALLS = ("log", "addEvent", "setSpanAttribute")
_ABOUT_A_RESULT = (
    "getColumnCount", "getColumnName", "getColumnScale", "getColumnSqlType", "getColumnType", "getQueryId",
    "getNumDuplicateRowsUpdated", "getNumRowsAffected", "getNumRowsDeleted", "getNumRowsInserted",
    "getNumRowsUpdated", "getRowCount", "getStatus",
)  # fmt: skip


def follow_javascript(code: str, parameters: list[Parameter], lowering: Lowering) -> None:
    interpreter = _Procedure(lowering)
    # Snowflake gives an unquoted parameter to JavaScript in capitals.
    names = {_spelled(one.name): lowering.parameter(one) for one in parameters}
    scope = interpreter.scope({"snowflake": interpreter.host(), "arguments": list(names.values()), **names})
    try:
        result = interpreter.returning(lambda: interpreter.run(code, scope))
        lowering.finish(result, code.count("\n") + 1)
    except JavaScriptError as error:
        lowering.give_up(f"its JavaScript cannot be followed: {error.reason}", error.line or 1)
    except TooLongError:
        lowering.give_up("its JavaScript sends too many statements to follow", 1)


def _spelled(name: str) -> str:
    return name.upper() if name == name.lower() and not name.startswith('"') else name.strip('"')


def _skeleton(code: SyntaxNode, scope: VariableScope) -> str:
    """A hash of code without the names of its variables or the text of its strings.

    A string is compared where it ends up. A variable from outside stands for its value, unless that is text.
    """
    numbers: dict[str, int] = {}
    parts, pending = [], [code]
    while pending:
        node = pending.pop()
        if node.kind == "identifier":
            holder = scope.holder(node.text)
            value = holder.names[node.text] if holder else None
            known = described(value) if isinstance(value, Unknown | int | float) else ""
            parts.append(f"{numbers.setdefault(node.text, len(numbers))} {known}")
        elif node.kind in ("string", "template_string"):
            pending += (part for part in node.children if part.children)
        elif node.text not in (";", "var", "let", "const"):
            parts.append(node.text)
            pending += node.tokens
    return digest(*filter(None, parts))


def _variables(scope: VariableScope) -> Variables:
    """The variables in sight, with a copy of each array and object, since these change in place."""
    found: Variables = {}
    level: VariableScope | None = scope
    while level is not None and level.parent is not None:
        found |= {(level, name): copy(value) for name, value in level.names.items() if not callable(value)}
        level = level.parent
    return found


class _Procedure(Interpreter):
    def __init__(self, lowering: Lowering) -> None:
        super().__init__()
        self._lowering = lowering
        # The early returns of the function that is being followed, each with its condition.
        self._returns: list[tuple[Any, Any]] = []

    def host(self) -> dict[str, Any]:
        harmless = dict.fromkeys(_HARMLESS_CALLS, lambda *_: UNDEFINED)
        return {"execute": self._execute, "createStatement": self._statement, **harmless}

    def _execute(self, command: Any) -> Unknown:
        text = self.member(command, "sqlText")
        binds = self.member(command, "binds")
        if is_unknown(binds):
            raise JavaScriptError("the values that it binds are not a known list")
        return self._lowering.execute(text, binds if isinstance(binds, list) else [], self.place[1])

    def _statement(self, command: Any) -> dict[str, Any]:
        results = [Unknown("no result")]

        def execute() -> Unknown:
            results.append(self._execute(command))
            return results[-1]

        def about(name: str) -> Callable[..., Any]:
            return lambda *args: self.call_unknown(Unknown(f"{results[-1].name}.{name}"), list(args))

        text = {"getSqlText": lambda: self.member(command, "sqlText")}
        return {"execute": execute, **text, **{name: about(name) for name in _ABOUT_A_RESULT}}

    def call_unknown(self, function: Unknown, args: list[Any]) -> Any:
        """A function that is passed to one that we do not know, such as `forEach`, is followed once."""
        if function.name.startswith(("eval", "new Function", "this")):
            raise JavaScriptError("it runs code that it builds")
        item = Unknown(f"an item of {function.name}")
        for at, callback in enumerate(args):
            if isinstance(callback, Closure):
                rounds = Unknown(f"{function.name} {_skeleton(callback.node, callback.scope)}")
                (args[at],) = self._either(rounds, [partial(callback, item, item)], callback.scope, 1)
        return super().call_unknown(function, args)

    def missing(self, name: str) -> Any:
        if name in ("snowflake", "eval"):
            raise JavaScriptError("it runs code that it builds")
        return super().missing(name)

    def returning(self, follow: Callable[[], Any]) -> Any:
        """Follows a function's body, and joins the values of its returns."""
        around, self._returns = self._returns, []
        try:
            with self._lowering.only_if():
                result = follow()
            for condition, value in reversed(self._returns):
                result = self._lowering.choice(condition, value, result, self.place[1])
            return result
        finally:
            self._returns = around

    def enter(self, function: Closure, args: list[Any], this: Any) -> Any:
        return self.returning(lambda: Interpreter.enter(self, function, args, this))

    def _either(
        self, condition: Any, arms: list[Callable[[], Any]], scope: VariableScope, line: int
    ) -> list[Any]:
        """Follows the arm for a true condition and that for a false one, if any. Joins their variables."""
        before = _variables(scope)
        ends, results, lasting = [before, before], [], []
        for at, arm in enumerate(arms):
            for (level, name), value in before.items() if at else ():
                level.names[name] = copy(value)
            test = self._lowering.condition(condition, holds=not at)
            with self._lowering.only_if(test):
                count = len(self._lowering.conditions)
                results.append(arm())
                lasting += self._lowering.conditions[count:]
            ends[at] = _variables(scope)
        for (level, name), value in ends[0].items():
            if (other := ends[1].get((level, name), value)) != value:
                level.names[name] = self._lowering.choice(condition, value, other, line)
        self._lowering.conditions = [*self._lowering.conditions, *lasting]
        return results

    def _branch(
        self, condition: Any, arms: list[Callable[[], Any]], scope: VariableScope, line: int
    ) -> Jump | None:
        jumps = self._either(condition, arms, scope, line)
        if len(jumps) == 2 and jumps[0] and jumps[1] and jumps[0].kind == jumps[1].kind:
            return Jump(jumps[0].kind, self._lowering.choice(condition, jumps[0].value, jumps[1].value, line))
        for at, jump in enumerate(jumps):
            if jump and jump is not _THROW:  # What follows runs only if this arm was not taken.
                test = self._lowering.condition(condition, holds=bool(at))
                self._lowering.conditions = [*self._lowering.conditions, test]
            if jump and jump.kind == "return_statement":
                self._returns.append((Unknown(f"{'!' * at}{described(condition)}"), jump.value))
        return None

    def _if_statement(self, node: SyntaxNode, scope: VariableScope) -> Any:
        condition = self.value(node.fields["condition"], scope)
        other = node.fields.get("alternative")
        bodies = [node.fields["consequence"], *(other.children if other else ())]
        if is_unknown(condition):
            return self._branch(
                condition, [partial(self.value, one, scope) for one in bodies], scope, node.line
            )
        taken = bodies[:1] if self.truth(condition) else bodies[1:]
        return self.value(taken[0], scope) if taken else None

    def _switch_statement(self, node: SyntaxNode, scope: VariableScope) -> Any:
        subject, cases = self.value(node.fields["value"], scope), node.fields["body"].children
        order = sorted(cases, key=lambda case: case.kind == "switch_default")

        def taken(case: SyntaxNode) -> Jump | None:
            later = cases[cases.index(case) :]
            body = [one for each in later for one in each.children if one is not each.fields.get("value")]
            jump = self._statements(body, scope.inner(is_block=True))
            return None if jump and jump.kind == "break_statement" else jump

        def first_of(rest: list[SyntaxNode]) -> Jump | None:
            if not rest or rest[0].kind == "switch_default":
                return taken(rest[0]) if rest else None
            fits = operate("===", subject, self.value(rest[0].fields["value"], scope))
            if is_unknown(fits):
                return self._branch(
                    fits, [lambda: taken(rest[0]), lambda: first_of(rest[1:])], scope, node.line
                )
            return taken(rest[0]) if fits else first_of(rest[1:])

        return first_of(order)

    def _ternary_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        condition = self.value(node.fields["condition"], scope)
        one, other = node.fields["consequence"], node.fields["alternative"]
        if not is_unknown(condition):
            return self.value(one if self.truth(condition) else other, scope)
        arms = [lambda: self.value(one, scope), lambda: self.value(other, scope)]
        first, second = self._either(condition, arms, scope, node.line)
        return self._lowering.choice(condition, first, second, node.line)

    def combined(self, sign: str, left: Any, right: SyntaxNode, scope: VariableScope) -> Any:
        if sign not in ("&&", "||", "??") or not is_unknown(left):
            return super().combined(sign, left, right, scope)
        goes_on = Unknown(f"{described(left)} {sign}")
        (value,) = self._either(goes_on, [lambda: self.value(right, scope)], scope, right.line)
        return Unknown(f"({goes_on.name} {described(value)})")

    def _unary_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        if node.fields["operator"].text != "!":
            return super()._unary_expression(node, scope)
        value = self.value(node.fields["argument"], scope)
        return Unknown(f"!({described(value)})") if is_unknown(value) else not self.truth(value)

    def _for_statement(self, node: SyntaxNode, scope: VariableScope) -> Jump | None:
        """A loop is unrolled while its condition is known. From there on, its body is followed once."""
        inner, condition = scope.inner(is_block=True), node.fields["condition"]
        if "initializer" in node.fields:
            self.value(node.fields["initializer"], inner)
        skips_test = node.kind == "do_statement"
        while True:
            is_endless = condition.kind == "empty_statement" or _is_true(condition)
            goes_on = Unknown("true") if is_endless else skips_test or self.value(condition, inner)
            if is_unknown(goes_on):
                self._repeated(goes_on, node, inner)
                return None
            if not self.truth(goes_on):
                return None
            with self._lowering.only_if():
                jump: Jump | None = self.value(node.fields["body"], inner)
            if jump and jump.kind != "continue_statement":
                return None if jump.kind == "break_statement" else jump
            if "increment" in node.fields:
                self.value(node.fields["increment"], inner)
            skips_test = False

    _while_statement = _do_statement = _for_statement

    def _for_in_statement(self, node: SyntaxNode, scope: VariableScope) -> Jump | None:
        source = self.value(node.fields["right"], scope)
        if not is_unknown(source):
            with self._lowering.only_if():
                return super()._for_in_statement(node, scope)
        inner = scope.inner(is_block=True)
        self._bind(node.fields["left"], Unknown(f"an item of {described(source)}"), inner, inner)
        self._repeated(source, node, inner)
        return None

    def _repeated(self, over: Any, node: SyntaxNode, scope: VariableScope) -> None:
        """Follows a loop's body once. The loop's code stands for how one round leads to the next."""
        rounds = Unknown(f"{described(over)} {_skeleton(node, scope)}")
        for name in _assigned(node):
            if holder := scope.holder(name):
                holder.names[name] = Unknown(f"{described(holder.names[name])} after {rounds.name}")
        with self._lowering.only_if():
            self._either(rounds, [lambda: self.value(node.fields["body"], scope)], scope, node.line)

    def _throw_statement(self, node: SyntaxNode, scope: VariableScope) -> Any:
        self._lowering.add(Raise(), node.line)
        return _THROW

    def _try_statement(self, node: SyntaxNode, scope: VariableScope) -> Any:
        jump = self.value(node.fields["body"], scope)
        if handler := node.fields.get("handler"):
            inner = scope.inner(is_block=True)
            if "parameter" in handler.fields:
                self._bind(handler.fields["parameter"], Unknown("error"), inner, inner)
            before = _variables(scope)
            with self._lowering.handling(handler.line):
                self.value(handler.fields["body"], inner)
            for (level, name), value in _variables(scope).items():
                if (earlier := before.get((level, name), value)) != value:
                    level.names[name] = self._lowering.choice(Unknown("error"), value, earlier, node.line)
            jump = None if jump is _THROW else jump
        finalizer = node.fields.get("finalizer")
        return (finalizer and self.value(finalizer.fields["body"], scope)) or jump


def _is_true(condition: SyntaxNode) -> bool:
    return condition.kind == "true" or (len(condition.children) == 1 and condition.children[0].kind == "true")


def _assigned(node: SyntaxNode) -> set[str]:
    """The variables that a loop moves on from round to round."""
    moves = node.kind in ("augmented_assignment_expression", "update_expression")
    own = {node.fields.get("left", node.fields.get("argument", node)).text} if moves else set()
    return own.union(*map(_assigned, node.children))
