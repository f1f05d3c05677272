"""Asks sqlglot for the tree of some tokens, and notes why where it gives none."""

import logging
from collections.abc import Iterable

from msgspec.structs import replace
from sqlglot import exp
from sqlglot.errors import ParseError
from sqlglot.tokens import TokenType

from callisto_dagster.model.code import Skipped
from callisto_dagster.sql.dialects import grammar_of, tokenizer_of
from callisto_dagster.sql.limits import MAX_NESTING
from callisto_dagster.sql.parser import rewrites
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.options import (
    Header,
)
from callisto_dagster.sql.parser.tokens import Tokens, word
from callisto_dagster.sql.records import NoteKind, SqlProblem

# sqlglot logs each statement that it cannot read, literals and all.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

_SPARE_NODES = 50_000
_NODES_PER_TOKEN = 20


class TreeParser:
    """`line_shift` is how many lines of the file come before the text."""

    def __init__(self, text: str, dialect: str, line_shift: int) -> None:
        self._text, self.dialect, self.line_shift = text, dialect, line_shift
        self.notes: list[SqlProblem] = []

    def text_of(self, tokens: Tokens) -> str:
        return self._text[tokens[0].start : tokens[-1].end + 1]

    def _opened(self, tokens: Tokens) -> Tokens:
        return cut.opened(tokens, self._text, tokenizer_of(self.dialect))

    def note(self, kind: NoteKind, message: str, tokens: Tokens) -> None:
        self.notes.append(
            SqlProblem(tokens[0].line + self.line_shift, cut.column_of(tokens[0]), kind, "", message)
        )

    def placed(self, pieces: Iterable[Skipped]) -> list[Skipped]:
        return [replace(each, line=(each.line or 1) + self.line_shift) for each in pieces]

    def table(self, tokens: Tokens) -> exp.Expr | None:
        """The tree of a dotted name, which `table_named` completes."""
        tree = self._tree([*cut.tokens_for("DROP TABLE", tokens[0]), *tokens]) if tokens else None
        tables = tree.args.get("tables") if isinstance(tree, exp.Drop) else None
        return tables[0] if tables else None

    def expression(self, tokens: Tokens) -> exp.Expr | None:
        """None if the tokens are not one expression. Nothing is noted."""
        if not tokens or cut.nesting(tokens) > MAX_NESTING:
            return None
        wrapped = [*cut.tokens_for("SELECT (", tokens[0]), *tokens, *cut.tokens_for(")", tokens[-1])]
        tree = self._tree(wrapped)
        found = tree.expressions[0] if isinstance(tree, exp.Select) and len(tree.expressions) == 1 else None
        return found.this if type(found) is exp.Paren else found

    def _tree(self, tokens: Tokens) -> exp.Expr | Exception | None:
        # sqlglot backtracks exponentially on a few shapes. It counts the nodes that it tries.
        most = _SPARE_NODES + _NODES_PER_TOKEN * len(tokens)
        parser = grammar_of(self.dialect).parser(max_nodes=most)
        tree: exp.Expr | Exception | None
        try:
            tree = parser.parse(tokens, self._text)[0]
        except Exception as error:  # sqlglot raises more than ParseError on malformed SQL.
            tree = error
        return RecursionError() if parser._node_count > most else tree

    def _parse(self, tokens: Tokens) -> tuple[exp.Expr | None, Tokens]:
        """The tree, and the tokens that gave it, which may be a variant of these."""
        tree = self._tree(tokens)
        for variant in rewrites.variants(tokens) if isinstance(tree, Exception | exp.Command) else ():
            retried = self._tree(variant)
            if not isinstance(retried, Exception | exp.Command):
                return retried, variant
        if isinstance(tree, RecursionError):
            self.note("limit", "the statement nests too deeply", tokens)
        elif isinstance(tree, Exception):
            self._unparsable(tree, tokens)
        return None if isinstance(tree, Exception) else tree, tokens

    def _unparsable(self, error: Exception, tokens: Tokens) -> None:
        # sqlglot's own message quotes the SQL around the place, which may hold literals.
        found = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        place = (found.get("line"), found.get("col"))
        at = next((at for at, token in enumerate(tokens) if (token.line, token.col) == place), 0)
        shown = (
            word(tokens, at) and tokens[at].token_type is not TokenType.NUMBER and len(tokens[at].text) < 40
        )
        near = f" near {tokens[at].text}" if shown else ""
        self.note("unparsable", f"cannot be read as {self.dialect} SQL{near}", tokens[at:])

    def _without_query(self, tokens: Tokens, header: Header) -> exp.Expr | None:
        """A bare CREATE in place of one with a syntax error, to show which table fails to be built."""
        name = tokens[header.name : header.columns]
        opening = cut.tokens_for(f"CREATE {word(tokens, header.kind)}", tokens[0])
        tree = self._tree([*opening, *name])
        if not isinstance(tree, exp.Create):
            return None
        tree.set("expression", exp.Command(this=""))
        return tree
