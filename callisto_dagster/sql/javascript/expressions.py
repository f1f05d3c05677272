"""Works out JavaScript's expressions. `Interpreter` adds statements and functions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.javascript.library import OTHER_GLOBALS, PURE_FUNCTIONS, member, unique_items
from callisto_dagster.sql.javascript.operators import operate
from callisto_dagster.sql.javascript.syntax import SyntaxNode, unescaped
from callisto_dagster.sql.javascript.values import (
    MAX_ITEMS,
    UNDEFINED,
    JavaScriptError,
    RegExp,
    Setting,
    Unknown,
    check_size,
    described,
    is_nullish,
    is_unknown,
    items_of,
    joined,
    keys_of,
    plain,
    to_number,
    to_string,
    type_of,
)

MAX_STEPS = 2_000_000
# Copying this many characters or items counts as one step.
_CHARACTERS_IN_A_STEP, _ITEMS_IN_A_STEP = 2_000, 20
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": UNDEFINED}
_MISUSE = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError, re.error)


@dataclass(eq=False)
class VariableScope:
    names: dict[str, Any] = field(default_factory=dict)
    parent: "VariableScope | None" = None
    file: str = ""
    is_block: bool = False  # `var` passes through it

    def inner(self, names: dict[str, Any] | None = None, *, is_block: bool = False) -> "VariableScope":
        return VariableScope({} if names is None else names, self, self.file, is_block)

    def holder(self, name: str) -> "VariableScope | None":
        scope: VariableScope | None = self
        while scope is not None and name not in scope.names:
            scope = scope.parent
        return scope


class Expressions:
    """Each kind of node is worked out by the method that has its name after an underscore."""

    def __init__(self) -> None:
        self.steps, self.max_steps = 0, MAX_STEPS
        # The file and line of the latest call, for a function of the host that wants to know.
        self.place = "", 0

    def decide(self, condition: Unknown) -> bool:
        raise JavaScriptError("it branches on a value that only running it would give")

    def call_unknown(self, function: Unknown, args: list[Any]) -> Any:
        return Unknown(f"{function.name}({', '.join(map(described, args))})")

    def missing(self, name: str) -> Any:
        """The value of a name that no scope has."""
        if name in OTHER_GLOBALS:
            return Unknown(name)
        raise JavaScriptError(f"`{name}` is not defined", is_thrown=True)

    def note_branch(self, branch: SyntaxNode, scope: VariableScope, is_taken: bool) -> None:
        """Called for each arm of a condition, whether or not it is taken."""

    def note_lookup(self, owner: dict[str, Any], key: str, node: SyntaxNode, scope: VariableScope) -> None:
        """Called for each `owner[key]` whose key is worked out."""

    def truth(self, value: Any) -> bool:
        if isinstance(value, Setting):
            value = plain(value, ["" if value.value else "true"])
        if is_unknown(value):
            return self.decide(Unknown(described(value)))
        return isinstance(value, list | dict) or (bool(value) and value == value)

    def value(self, node: SyntaxNode, scope: VariableScope) -> Any:
        try:
            self.steps += 1
            if self.steps > self.max_steps:
                raise JavaScriptError(f"it takes more than {self.max_steps:,} steps")
            if node.kind in _CONSTANTS:
                return _CONSTANTS[node.kind]
            found = getattr(self, f"_{node.kind}", self._other)(node, scope)
            if isinstance(found, str | list):
                self.steps += len(found) // (
                    _CHARACTERS_IN_A_STEP if type(found) is str else _ITEMS_IN_A_STEP
                )
            elif isinstance(found, Unknown):
                check_size(len(found.name), MAX_ITEMS)
            return found
        except JavaScriptError as error:
            error.file, error.line = error.file or scope.file, error.line or node.line
            raise

    def _other(self, node: SyntaxNode, scope: VariableScope) -> Any:
        raise JavaScriptError(f"it has a {node.kind.replace('_', ' ')}")

    def _identifier(self, node: SyntaxNode, scope: VariableScope) -> Any:
        holder = scope.holder(node.text)
        return holder.names[node.text] if holder else self.missing(node.text)

    _shorthand_property_identifier = _identifier

    def _this(self, node: SyntaxNode, scope: VariableScope) -> Any:
        return self._identifier(node, scope) if scope.holder("this") else Unknown("this")

    def _number(self, node: SyntaxNode, scope: VariableScope) -> Any:
        try:
            return int(node.text, 0) if len(node.text) < 16 else float(node.text)
        except ValueError:
            return to_number(node.text)

    def _string(self, node: SyntaxNode, scope: VariableScope) -> str:
        parts = (
            to_string(self.value(part.children[0], scope)) if part.children else unescaped(part.text)
            for part in node.children
        )
        return joined(parts, "")

    _template_string = _string

    def _regex(self, node: SyntaxNode, scope: VariableScope) -> RegExp:
        return RegExp(
            node.fields["pattern"].text, node.fields["flags"].text if "flags" in node.fields else ""
        )

    def _array(self, node: SyntaxNode, scope: VariableScope) -> list[Any]:
        found: list[Any] = []
        for item in node.children:
            is_spread = item.kind == "spread_element"
            found += items_of(self.value(item.children[0], scope)) if is_spread else [self.value(item, scope)]
            check_size(len(found), MAX_ITEMS)
        return found

    def _object(self, node: SyntaxNode, scope: VariableScope) -> dict[str, Any]:
        return dict(pair for child in node.children for pair in self.properties(child, scope))

    def properties(self, node: SyntaxNode, scope: VariableScope) -> Iterator[tuple[str, Any]]:
        """What one entry of an object literal gives."""
        if node.kind == "spread_element":
            source = plain(self.value(node.children[0], scope))
            yield from ((key, self.member(source, key)) for key in keys_of(source))
        elif node.kind == "pair":
            yield self.key(node.fields["key"], scope), self.value(node.fields["value"], scope)
        else:
            yield self.key(node.fields.get("name", node), scope), self.value(node, scope)

    def key(self, node: SyntaxNode, scope: VariableScope) -> str:
        if node.kind == "computed_property_name":
            return to_string(plain(self.value(node.children[0], scope)))
        return to_string(self.value(node, scope)) if node.kind in ("string", "number") else node.text

    def _parenthesized_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        return [self.value(child, scope) for child in node.children][-1]

    _sequence_expression = _parenthesized_expression

    def member(self, owner: Any, name: str) -> Any:
        owner = plain(owner)
        if is_nullish(owner):
            raise JavaScriptError(f"it reads `{name}` of {to_string(owner)}", is_thrown=True)
        return Unknown(f"[{described(name)}]") if is_unknown(name) else member(owner, name, self.truth)

    def accessed(self, node: SyntaxNode, scope: VariableScope) -> tuple[Any, str]:
        """The object and the key of `a.b` or `a[b]`."""
        owner = self.value(node.fields["object"], scope)
        if "property" in node.fields:
            return owner, node.fields["property"].text
        key = self.value(node.fields["index"], scope)
        name = to_string(plain(key, list(owner) if isinstance(owner, dict) else None))
        if isinstance(owner, dict) and node.fields["index"].kind != "string":
            self.note_lookup(owner, name, node, scope)
        return owner, name

    def _member_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        return self._read(node, *self.accessed(node, scope))

    _subscript_expression = _member_expression

    def _read(self, node: SyntaxNode, owner: Any, name: str) -> Any:
        return UNDEFINED if is_nullish(owner) and _is_optional(node) else self.member(owner, name)

    def _call_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        callee, owner, name = node.fields["function"], UNDEFINED, node.fields["function"].text
        if callee.kind in ("member_expression", "subscript_expression"):
            owner, name = self.accessed(callee, scope)
            function = self._read(callee, owner, name)
        else:
            function = self.value(callee, scope)
        if is_nullish(function) and _is_optional(node):
            return UNDEFINED
        if node.fields["arguments"].kind != "arguments":
            raise JavaScriptError("it has a tagged template")
        args = self._array(node.fields["arguments"], scope)
        self.place = scope.file, node.line
        return self.call(function, args, owner, name)

    def call(self, function: Any, args: list[Any], owner: Any = UNDEFINED, name: str = "") -> Any:
        if isinstance(function, Unknown):
            result = self.call_unknown(function, args)
            if function.changes:
                function.changes.name = f"new Date({digest(described(result))[:8]})"
            return result
        if any(isinstance(one, Unknown) for one in args) and name in PURE_FUNCTIONS:
            return Unknown(f"{name}({', '.join(map(described, args))})")
        if not callable(function):
            raise JavaScriptError(f"`{name}` is not a function", is_thrown=True)
        try:
            return function(*args)
        except _MISUSE as error:
            raise JavaScriptError(f"it calls `{name or 'a function'}` in a way that is not known") from error

    def _new_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        made = node.fields["constructor"]
        args = self._array(node.fields["arguments"], scope) if "arguments" in node.fields else []
        if made.text == "Set":
            return self.call(unique_items, args)
        if made.text == "RegExp":
            return RegExp(*(to_string(plain(one)) for one in [*args, "", ""][:2]))
        if made.text in ("Error", "TypeError", "Array"):
            return self.call(self.value(made, scope), args)
        return self.call_unknown(Unknown(f"new {made.text}"), args)

    def _ternary_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        arms = [node.fields["consequence"], node.fields["alternative"]]
        taken, other = arms if self.truth(self.value(node.fields["condition"], scope)) else arms[::-1]
        self.note_branch(taken, scope, True)
        self.note_branch(other, scope, False)
        return self.value(taken, scope)

    def _binary_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        left = self.value(node.fields["left"], scope)
        return self.combined(node.fields["operator"].text, left, node.fields["right"], scope)

    def combined(self, sign: str, left: Any, right: SyntaxNode, scope: VariableScope) -> Any:
        if sign in ("&&", "||", "??"):
            if sign == "??" and not is_unknown(left):
                goes_on = is_nullish(plain(left, [UNDEFINED, "true"]))
            else:
                goes_on = self.truth(left) == (sign == "&&")
            self.note_branch(right, scope, goes_on)
            if goes_on and isinstance(left, Setting) and sign != "&&":  # a default for a setting
                return Setting(left.name, plain(self.value(right, scope), ()), left.note)
            return self.value(right, scope) if goes_on else left
        try:
            return operate(sign, left, self.value(right, scope))
        except (ArithmeticError, ValueError) as error:
            raise JavaScriptError("its arithmetic gives no finite number") from error

    def _unary_expression(self, node: SyntaxNode, scope: VariableScope) -> Any:
        sign, argument = node.fields["operator"].text, node.fields["argument"]
        if sign == "delete" and "object" in argument.fields:
            owner, name = self.accessed(argument, scope)
            return self.call(lambda: (owner.pop(name, None), True)[1], [], name="delete")
        if sign == "typeof" and argument.kind == "identifier" and not scope.holder(argument.text):
            return Unknown(f"typeof {argument.text}")
        value = self.value(argument, scope)
        if sign == "!":
            return not self.truth(value)
        if is_unknown(value):
            return Unknown(f"{sign} {described(value)}")
        if sign == "typeof":
            return type_of(plain(value))
        return operate(sign, 0, to_number(value))


def _is_optional(node: SyntaxNode) -> bool:
    """Whether a `?.` stands at this link of a chain, or before it."""
    while "optional_chain" not in node.fields:
        inner = node.fields.get("object") or node.fields.get("function")
        if inner is None:
            return False
        node = inner
    return True
