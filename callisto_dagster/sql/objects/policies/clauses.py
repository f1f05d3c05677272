"""Takes the policies and tags out of a CREATE or an ALTER of a table or a view, where sqlglot knows few."""

from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.sql.objects.policies.attachments import PolicyChange
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.options import Header
from callisto_dagster.sql.parser.tokens import T, Tokens, word

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

_KINDS = ("MASKING", "PROJECTION", "ROW ACCESS", "AGGREGATION", "JOIN")
_BEFORE_COLUMNS = ("USING", "ON", "ENTITY", "KEY", "ALLOWED", "JOIN", "KEYS")


class ClauseError(Exception):
    """The clause has a form that is not known."""


def policy_kind(tokens: Tokens, at: int) -> tuple[str, int] | None:
    """The kind of policy that is named here, and the position after the word POLICY."""
    for kind in _KINDS:
        end = at + kind.count(" ") + 1
        if (
            word(tokens, end) in ("POLICY", "POLICIES")
            and " ".join(word(tokens, p) for p in range(at, end)) == kind
        ):
            return kind.lower(), end + 1
    return None


def end_of_name(tokens: Tokens, at: int) -> int:
    end = at + 1
    while word(tokens, end) == ".":
        end += 2
    is_call = word(tokens, at) == "IDENTIFIER" and word(tokens, end) == "("
    return cut.after_group(tokens, end) if is_call else min(end, len(tokens))


class PolicyClauses:
    def __init__(self, parser: "ScriptParser") -> None:
        self._parser = parser
        self.changes: list[PolicyChange] = []

    def _name(self, tokens: Tokens) -> exp.Expr:
        name = self._parser.table(tokens)
        if name is None:
            raise ClauseError
        return name

    def _column(self, tokens: Tokens) -> exp.Expr:
        if not tokens:
            raise ClauseError
        column = exp.Identifier(this=tokens[0].text, quoted=tokens[0].token_type is T.IDENTIFIER)
        return column.update_positions(tokens[0])

    def _policy(self, kind: str, tokens: Tokens, at: int, column: exp.Expr | None) -> int:
        """Reads a policy's name and columns, and gives the position after them."""
        end = after = end_of_name(tokens, at)
        change = PolicyChange(kind, column, self._name(tokens[at:end]))
        while word(tokens, after) in _BEFORE_COLUMNS:
            after += 1
        if after > end and word(tokens, after) == "(":
            end = cut.after_group(tokens, after)
            change.arguments = [self._column(item) for item in cut.items(tokens[after + 1 : end - 1])]
        self.changes.append(change)
        return end + (word(tokens, end) == "FORCE")

    def _tag(self, tokens: Tokens, column: exp.Expr | None, unsets: bool) -> None:
        end = end_of_name(tokens, 0)
        if len(tokens) != end and (unsets or word(tokens, end) != "="):
            raise ClauseError
        value = " ".join(token.text for token in tokens[end + 1 :])
        self.changes.append(PolicyChange("tag", column, self._name(tokens[:end]), unsets, value=value))

    def _without_inline(self, tokens: Tokens, of_column: bool) -> Tokens:
        """A column's definition or a table's options, less `MASKING POLICY p`, `TAG (...)` and so on."""
        kept: Tokens = []
        at = 0
        while at < len(tokens):
            start = at + (word(tokens, at) == "WITH")
            kind = policy_kind(tokens, start) if at or not of_column else None
            if kind:
                at = self._policy(kind[0], tokens, kind[1], self._column(tokens) if of_column else None)
            elif (word(tokens, start), word(tokens, start + 1)) == ("TAG", "(") and (at or not of_column):
                at = cut.after_group(tokens, start + 1)
                for item in cut.items(tokens[start + 2 : at - 1]):
                    self._tag(item, self._column(tokens) if of_column else None, False)
            else:
                end = cut.after_group(tokens, at) if word(tokens, at) == "(" else at + 1
                kept, at = kept + tokens[at:end], end
        return kept

    def _columns(self, tokens: Tokens) -> Tokens:
        columns = [self._without_inline(item, of_column=True) for item in cut.items(tokens)]
        return cut.with_commas(columns, tokens[0]) if tokens else []

    def of_create(self, tokens: Tokens, header: Header) -> Tokens:
        """The statement without them."""
        listed, end = tokens[header.columns : header.options], header.body or len(tokens)
        columns = [listed[0], *self._columns(listed[1:-1]), listed[-1]] if listed else []
        options = self._without_inline(tokens[header.options : end], of_column=False)
        return [*tokens[: header.columns], *columns, *options, *tokens[end:]]

    def of_alter(self, tokens: Tokens, header: Header) -> Tokens:
        """The statement without them; empty if it does nothing else."""
        action = tokens[header.columns :]
        if word(action, 0) == "ADD" and not policy_kind(action, 1):
            start = 1 + (word(action, 1) == "COLUMN")
            start += 3 * (word(action, start) == "IF")
            return [*tokens[: header.columns + start], *self._columns(action[start:])]
        of_columns = word(action, 0) in ("ALTER", "MODIFY")
        rest = action[of_columns:]
        if of_columns and word(rest, 0) == "(" and cut.after_group(rest, 0) == len(rest):
            rest = rest[1:-1]
        others = [item for item in cut.items(rest) if not self._is_change(item, of_columns)]
        return [*tokens[: header.columns + of_columns], *cut.with_commas(others, tokens[0])] if others else []

    def _is_change(self, item: Tokens, of_column: bool) -> bool:
        """Reads one item of an ALTER's list, if it sets or unsets a policy or a tag."""
        last = self.changes[-1] if self.changes else None
        if last and last.kind == "tag" and word(item, end_of_name(item, 0)) in ("=", "") and len(item) % 2:
            self._tag(item, last.column, last.unsets)
            return True
        item = item[1:] if word(item, 0) in ("ALTER", "MODIFY") else item
        item = item[1:] if word(item, 0) == "COLUMN" else item
        column, action = (self._column(item), item[1:]) if of_column else (None, item)
        unsets = word(action, 0) in ("UNSET", "DROP")
        kind = policy_kind(action, 1 + (word(action, 1) == "ALL"))
        if word(action, 0) in ("SET", "UNSET") and word(action, 1) == "TAG":
            self._tag(action[2:], column, unsets)
        elif kind and unsets:
            self.changes.append(PolicyChange(kind[0], column, None, unsets=True))
        elif kind and self._policy(kind[0], action, kind[1], column) < len(action):
            raise ClauseError
        else:
            return kind is not None
        return True
