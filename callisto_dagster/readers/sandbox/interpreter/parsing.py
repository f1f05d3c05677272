"""Parses a template, and refuses what Jinja would refuse before running it."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.idtracking import Symbols, find_symbols
from jinja2.lexer import Token, TokenStream
from jinja2.parser import Parser

from callisto_dagster.readers.sandbox.interpreter.tokens import tokens_of

# Jinja's compiler has rules on where these may stand.
_RESTRICTED = frozenset({"break", "continue", "block", "extends"})
_AFTER_EXPRESSION = frozenset({"comma", "colon", "rparen", "rbracket", "rbrace", "variable_end", "block_end"})


@dataclass(frozen=True)
class ParsedTemplate:
    body: list[nodes.Node]
    words: set[str]  # the names that its expressions read
    assigned: set[str]
    blocks: list[nodes.Block]
    _symbols: dict[int | None, Symbols] = field(default_factory=dict)

    def symbols(self, body: list[nodes.Node]) -> Symbols:
        """What Jinja's compiler knows of the names in a body. Each pass of a loop may ask for it."""
        key = id(body[0]) if body else None
        if key not in self._symbols:
            self._symbols[key] = find_symbols(body)
        return self._symbols[key]


def parse(environment: Environment, text: str) -> ParsedTemplate:
    """Jinja's own lexer takes any text that ours cannot read, and so gives each error its usual words."""
    with suppress(ValueError, TemplateSyntaxError):
        return _TemplateParser(environment, TokenStream(tokens_of(text), None, None)).template()
    return _TemplateParser(environment, environment.lexer.tokenize(text)).template()


class _TemplateParser(Parser):
    """Notes whatever Jinja's compiler may refuse, so that only such a template has to be compiled."""

    def __init__(self, environment: Environment, tokens: TokenStream) -> None:
        super().__init__(environment, "")
        self.stream = tokens
        self._words: set[str] = set()
        self._assigned: set[str] = set()
        self._may_be_refused = False

    def template(self) -> ParsedTemplate:
        tree, blocks = nodes.Template(self.subparse(), lineno=1), []
        if self._may_be_refused or "loop" in self._assigned:
            self.environment.compile(tree.set_environment(self.environment))  # type: ignore[call-overload]
            blocks = list(tree.find_all(nodes.Block))
        return ParsedTemplate(tree.body, self._words, self._assigned, blocks)

    def parse_expression(self, with_condexpr: bool = True) -> nodes.Expr:
        """Most expressions have no operator, and need not pass through each level of precedence."""
        stream, first = self.stream, self.stream.current
        if first.value != "not":
            operand = super().parse_unary()
            if stream.current.type in _AFTER_EXPRESSION:
                return operand
            stream.push(stream.current)
            stream.current = Token(first.lineno, "operand", operand)  # type: ignore[arg-type]
        return super().parse_expression(with_condexpr)

    def parse_unary(self, with_filter: bool = True) -> Any:
        if self.stream.current.type == "operand":
            return next(self.stream).value
        return super().parse_unary(with_filter)

    def parse_primary(self, with_namespace: bool = False) -> nodes.Expr:
        if self.stream.current.type == "name":
            self._words.add(self.stream.current.value)
        return super().parse_primary(with_namespace)

    def parse_statement(self) -> nodes.Node | list[nodes.Node]:
        self._may_be_refused |= self.stream.current.value in _RESTRICTED
        return super().parse_statement()

    def parse_assign_target(self, *args: Any, **kwargs: Any) -> Any:
        target = super().parse_assign_target(*args, **kwargs)
        self._assigned.update(stored_names(target))
        return target

    def parse_signature(self, node: Any) -> None:
        super().parse_signature(node)
        self._note_repeats(["caller", *(argument.name for argument in node.args)])

    def parse_call_args(self) -> Any:
        found = super().parse_call_args()
        self._note_repeats([keyword.key for keyword in found[1]])
        return found

    def parse_filter(self, node: nodes.Expr | None, start_inline: bool = False) -> nodes.Expr | None:
        last = step = super().parse_filter(node, start_inline)
        while step is not node and isinstance(step, nodes.Filter):
            self._may_be_refused |= step.name not in self.environment.filters
            step = step.node
        return last

    def parse_test(self, node: nodes.Expr) -> nodes.Expr:
        found = super().parse_test(node)
        test: Any = found.node if isinstance(found, nodes.Not) else found
        self._may_be_refused |= test.name not in self.environment.tests
        return found

    def _note_repeats(self, names: list[str]) -> None:
        self._may_be_refused |= len(set(names)) < len(names)


def stored_names(target: nodes.Node) -> list[str]:
    if isinstance(target, nodes.Name | nodes.NSRef):
        return [target.name]
    return [name.name for name in target.find_all(nodes.Name)]
