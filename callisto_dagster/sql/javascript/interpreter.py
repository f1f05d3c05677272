"""Follows JavaScript's statements and functions."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from callisto_dagster.sql.javascript.expressions import Expressions, VariableScope
from callisto_dagster.sql.javascript.library import standard_globals
from callisto_dagster.sql.javascript.operators import operate
from callisto_dagster.sql.javascript.syntax import SyntaxNode, parse_javascript
from callisto_dagster.sql.javascript.values import (
    UNDEFINED,
    JavaScriptError,
    Unknown,
    is_unknown,
    items_of,
    keys_of,
    to_number,
)

_LOOP_JUMPS = ("break_statement", "continue_statement")


@dataclass(frozen=True)
class Jump:
    """What a statement gives when it returns, breaks or continues."""

    kind: str
    value: Any = UNDEFINED


@dataclass(eq=False)
class Closure:
    """A function of the code's own."""

    interpreter: "Interpreter"
    node: SyntaxNode
    scope: VariableScope

    def __call__(self, *args: Any, this: Any = UNDEFINED) -> Any:
        try:
            return self.interpreter.enter(self, list(args), this)
        except RecursionError:
            raise JavaScriptError("its calls are nested too deeply") from None


class Interpreter(Expressions):
    """Raises JavaScriptError for whatever it cannot follow."""

    def __init__(self) -> None:
        super().__init__()
        self.globals = VariableScope(standard_globals(self.truth))

    def scope(self, names: dict[str, Any], file: str = "") -> VariableScope:
        return VariableScope(names, self.globals, file)

    def run(self, text: str, scope: VariableScope, first_line: int = 1) -> Any:
        """Follows statements, and gives the value of a `return` among them."""
        jump = self._start(text, scope, first_line)
        return jump.value if jump else UNDEFINED

    def evaluate(self, text: str, scope: VariableScope, first_line: int = 1) -> Any:
        return self.run(f"return ({text}\n)", scope, first_line)

    def _start(self, text: str, scope: VariableScope, first_line: int) -> Jump | None:
        try:
            return self._statements(parse_javascript(text, first_line).children, scope)
        except RecursionError:
            raise JavaScriptError("it is nested too deeply") from None
        except JavaScriptError as error:
            error.file = error.file or scope.file
            raise

    def _statements(self, nodes: list[SyntaxNode], scope: VariableScope) -> Jump | None:
        for node in nodes:
            if node.kind == "function_declaration":
                scope.names[node.fields["name"].text] = Closure(self, node, scope)
        return next(filter(None, (self.value(node, scope) for node in nodes)), None)

    def _statement_block(self, node: SyntaxNode, scope: VariableScope) -> Jump | None:
        return self._statements(node.children, scope.inner(is_block=True))

    def _expression_statement(self, node: SyntaxNode, scope: VariableScope) -> None:
        self.value(node.children[0], scope)

    def _empty_statement(self, node: SyntaxNode, scope: VariableScope) -> None:
        pass

    _function_declaration = _hash_bang_line = _empty_statement

    def _class_declaration(self, node: SyntaxNode, scope: VariableScope) -> None:
        scope.names[node.fields["name"].text] = Unknown(node.fields["name"].text)

    def _lexical_declaration(self, node: SyntaxNode, scope: VariableScope) -> None:
        home = scope
        while node.kind == "variable_declaration" and home.is_block and home.parent:
            home = home.parent
        for one in node.children:
            if "value" in one.fields:
                self._bind(one.fields["name"], self.value(one.fields["value"], scope), scope, home)
            else:
                home.names.setdefault(one.fields["name"].text, UNDEFINED)

    _variable_declaration = _lexical_declaration

    def _bind(
        self, pattern: SyntaxNode, value: Any, scope: VariableScope, home: VariableScope | None
    ) -> None:
        """Declares the pattern's names in `home`, or with None assigns to them."""
        match pattern.kind:
            case "assignment_pattern" | "object_assignment_pattern":
                value = self.value(pattern.fields["right"], scope) if value is UNDEFINED else value
                self._bind(pattern.fields["left"], value, scope, home)
            case "array_pattern" | "formal_parameters":
                self._bind_items(pattern, items_of(value), scope, home)
            case "object_pattern":
                self._bind_properties(pattern, value, scope, home)
            case "member_expression" | "subscript_expression":
                self._store(*self.accessed(pattern, scope), value)
            case _:
                (home or scope.holder(pattern.text) or self.globals).names[pattern.text] = value

    def _bind_items(
        self, pattern: SyntaxNode, items: list[Any], scope: VariableScope, home: VariableScope | None
    ) -> None:
        at = 0
        for part in pattern.tokens[1:-1]:
            if part.kind == ",":
                at += 1
            elif part.kind == "rest_pattern":
                self._bind(part.children[0], items[at:], scope, home)
            else:
                self._bind(part, items[at] if at < len(items) else UNDEFINED, scope, home)

    def _bind_properties(
        self, pattern: SyntaxNode, value: Any, scope: VariableScope, home: VariableScope | None
    ) -> None:
        taken = set()
        for part in pattern.children:
            if part.kind == "rest_pattern":
                rest = {key: self.member(value, key) for key in keys_of(value) if key not in taken}
                self._bind(part.children[0], rest, scope, home)
            else:
                key = self.key(part.fields.get("key") or part.fields.get("left", part), scope)
                taken.add(key)
                self._bind(part.fields.get("value", part), self.member(value, key), scope, home)

    def _store(self, owner: Any, key: str, value: Any) -> None:
        if isinstance(owner, dict) and not is_unknown(key):
            owner[key] = value
        elif isinstance(owner, list) and key.isdigit() and int(key) <= len(owner):
            owner[int(key) : int(key) + 1] = [value]
        else:
            raise JavaScriptError("it assigns to a property that is not known")

    def _assignment_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        value = self.value(node.fields["right"], scope)
        self._bind(node.fields["left"], value, scope, None)
        return value

    def _augmented_assignment_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        left, sign = node.fields["left"], node.fields["operator"].text[:-1]
        value = self.combined(sign, self.value(left, scope), node.fields["right"], scope)
        self._bind(left, value, scope, None)
        return value

    def _update_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        before = self.value(node.fields["argument"], scope)
        before = before if is_unknown(before) else to_number(before)
        after = operate(node.fields["operator"].text[0], before, 1)
        self._bind(node.fields["argument"], after, scope, None)
        return after if node.tokens[0] is node.fields["operator"] else before

    def _arrow_function(self, node: SyntaxNode, scope: VariableScope) -> Any:
        is_plain = all(token.kind not in ("async", "get", "set", "*") for token in node.tokens)
        return Closure(self, node, scope) if is_plain else self._other(node, scope)

    _function_expression = _method_definition = _arrow_function

    def call(self, function: Any, args: list[Any], owner: Any = UNDEFINED, name: str = "") -> Any:
        if isinstance(function, Closure):
            return function(*args, this=owner)
        return super().call(function, args, owner, name)

    def enter(self, function: Closure, args: list[Any], this: Any) -> Any:
        node = function.node
        scope = function.scope.inner(
            {} if node.kind == "arrow_function" else {"this": this, "arguments": args}
        )
        if "parameter" in node.fields:
            self._bind(node.fields["parameter"], args[0] if args else UNDEFINED, scope, scope)
        else:
            self._bind(node.fields["parameters"], args, scope, scope)
        body = node.fields["body"]
        if body.kind != "statement_block":
            return self.value(body, scope)
        jump = self._statements(body.children, scope)
        return jump.value if jump else UNDEFINED

    def _return_statement(self, node: SyntaxNode, scope: VariableScope) -> Jump:
        return Jump(node.kind, self.value(node.children[0], scope) if node.children else UNDEFINED)

    def _break_statement(self, node: SyntaxNode, scope: VariableScope) -> Any:
        return self._other(node.children[0], scope) if node.children else Jump(node.kind)

    _continue_statement = _break_statement

    def _throw_statement(self, node: SyntaxNode, scope: VariableScope) -> None:
        raise JavaScriptError("it throws an error", is_thrown=True, value=self.value(node.children[0], scope))

    def _try_statement(self, node: SyntaxNode, scope: VariableScope) -> Any:
        handler = node.fields.get("handler")
        try:
            jump = self.value(node.fields["body"], scope)
            if handler:
                self.note_branch(handler, scope, False)
        except JavaScriptError as error:
            if not (error.is_thrown and handler):
                raise
            inner = scope.inner(is_block=True)
            if "parameter" in handler.fields:
                self._bind(handler.fields["parameter"], error.value or Unknown("error"), inner, inner)
            jump = self.value(handler.fields["body"], inner)
        last = (
            self.value(node.fields["finalizer"].fields["body"], scope) if "finalizer" in node.fields else None
        )
        return last or jump

    def _if_statement(self, node: SyntaxNode, scope: VariableScope) -> Any:
        other = node.fields["alternative"].children[0] if "alternative" in node.fields else None
        is_true = self.truth(self.value(node.fields["condition"], scope))
        self.note_branch(node.fields["consequence"], scope, is_true)
        if other:
            self.note_branch(other, scope, not is_true)
        taken = node.fields["consequence"] if is_true else other
        return self.value(taken, scope) if taken else None

    def _switch_statement(self, node: SyntaxNode, scope: VariableScope) -> Any:
        subject, cases = self.value(node.fields["value"], scope), node.fields["body"].children
        fitting = [
            case
            for case in cases
            if case.kind == "switch_case"
            and self.truth(operate("===", subject, self.value(case.fields["value"], scope)))
        ]
        fitting += [case for case in cases if case.kind == "switch_default"]
        for case in cases:
            self.note_branch(case, scope, case in fitting[:1])
        rest = cases[cases.index(fitting[0]) :] if fitting else []
        body = [one for case in rest for one in case.children if one is not case.fields.get("value")]
        jump = self._statements(body, scope.inner(is_block=True))
        return None if jump and jump.kind == "break_statement" else jump

    def _loop(self, body: SyntaxNode, rounds: Iterator[VariableScope]) -> Jump | None:
        for scope in rounds:
            jump: Jump | None = self.value(body, scope)
            if jump and jump.kind != "continue_statement":
                return None if jump.kind in _LOOP_JUMPS else jump
        return None

    def _for_in_statement(self, node: SyntaxNode, scope: VariableScope) -> Jump | None:
        source = self.value(node.fields["right"], scope)
        is_shared = "kind" not in node.fields or node.fields["kind"].text == "var"

        def rounds() -> Iterator[VariableScope]:
            for item in items_of(source) if node.fields["operator"].text == "of" else keys_of(source):
                inner = scope.inner(is_block=True)
                home = scope if is_shared else inner
                self._bind(node.fields["left"], item, inner, home if "kind" in node.fields else None)
                yield inner

        return self._loop(node.fields["body"], rounds())

    def _for_statement(self, node: SyntaxNode, scope: VariableScope) -> Jump | None:
        condition = node.fields["condition"]

        def rounds() -> Iterator[VariableScope]:
            inner = scope.inner(is_block=True)
            if "initializer" in node.fields:
                self.value(node.fields["initializer"], inner)
            if node.kind == "do_statement":
                yield inner
            while condition.kind == "empty_statement" or self.truth(self.value(condition, inner)):
                yield inner
                # Each round has its own `let` variables, which a function made in it keeps.
                inner = scope.inner(dict(inner.names), is_block=True)
                if "increment" in node.fields:
                    self.value(node.fields["increment"], inner)

        return self._loop(node.fields["body"], rounds())

    _while_statement = _do_statement = _for_statement
