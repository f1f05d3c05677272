"""Finds the blocks, branches and loops in a run of tokens, without parsing the statements inside them."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate

from msgspec import Struct

from callisto_dagster.sql.limits import MAX_BLOCK_DEPTH
from callisto_dagster.sql.parser.tokens import T, Tokens, top_level, word

_LOOPS = ("WHILE", "FOR", "FOREACH", "LOOP", "REPEAT")
_OPENERS = frozenset({"BEGIN", "DECLARE", "IF", "CASE", *_LOOPS})
_ENDS = frozenset({"END", "ELSE", "ELSEIF", "ELSIF", "WHEN", "EXCEPTION", "UNTIL"})
_TRANSACTIONS = frozenset({";", "TRANSACTION", "TRAN", "WORK", "NAME", "ISOLATION", "READ", "TRY", "CATCH"})
_HAS_A_BODY = re.compile(r"\b(PROCEDURE|FUNCTION|TASK|ALERT)\b")
# Elsewhere DECLARE is a statement of its own.
_WITH_DECLARE_SECTION = ("snowflake", "postgres", "redshift", "ansi")


# Each failure may have read to the end of the script.
_MOST_FAILURES = 10


class StructureError(Exception):
    """The tokens are not procedural SQL as we know it."""


class Arm(Struct):
    test: Tokens
    """Empty for ELSE."""
    body: list["Part"]


class BlockSyntax(Struct):
    opening: Tokens
    declarations: list[Tokens]
    body: list["Part"]
    handlers: list[Arm]


class BranchSyntax(Struct):
    opening: Tokens
    subject: Tokens
    """What a simple CASE compares."""
    arms: list[Arm]


class LoopSyntax(Struct):
    opening: Tokens
    """Its first word, with the condition or the range."""
    body: list["Part"]
    until: Tokens


Part = BlockSyntax | BranchSyntax | LoopSyntax | Tokens


def opens_structure(tokens: Tokens, at: int, dialect: str) -> bool:
    at = _after_label(tokens, at)
    first = word(tokens, at)
    if first == "BEGIN":
        return at + 1 < len(tokens) and word(tokens, at + 1) not in _TRANSACTIONS
    return dialect in _WITH_DECLARE_SECTION if first == "DECLARE" else first in _OPENERS


def _after_label(tokens: Tokens, at: int) -> int:
    if word(tokens, at + 1) == ":" and word(tokens, at + 2) in _OPENERS:
        return at + 2
    return at + 5 if (word(tokens, at), word(tokens, at + 1)) == ("<", "<") else at


def _body_position(chunk: Tokens, dialect: str) -> int | None:
    """Where the unquoted block of a procedure, a task or the like starts."""
    if word(chunk, 0) not in ("CREATE", "ALTER"):
        return None
    if not _HAS_A_BODY.search(" ".join(word(chunk, at) for at in range(6))):
        return None
    starts = (at for at in top_level(chunk) if word(chunk, at) in ("BEGIN", "DECLARE"))
    return next((at for at in starts if opens_structure(chunk, at, dialect)), None)


def joined(
    chunks: list[Tokens], every: Tokens, dialect: str, opened: Callable[[Tokens], Tokens]
) -> Iterator[Tokens]:
    """A script's statements, with those that a semicolon does not end put together again."""
    flat: Tokens = []
    starts: list[int] = []
    end = failures = 0
    for place, chunk in enumerate(chunks):
        if starts and starts[place] < end:
            continue
        may_open = opens_structure(chunk, 0, dialect) or _body_position(chunk, dialect) is not None
        if may_open and failures < _MOST_FAILURES:
            if not starts:
                flat, starts = _flattened(chunks, every, opened)
            try:
                end = StructureParser(flat, starts[place], dialect).end_of_part()
                chunk = flat[starts[place] : end]
            except StructureError:
                failures += 1
        yield chunk


def _flattened(
    chunks: list[Tokens], every: Tokens, opened: Callable[[Tokens], Tokens]
) -> tuple[Tokens, list[int]]:
    """All the real tokens, and where each chunk starts among them."""
    semicolons = [[token] for token in every if token.token_type is T.SEMICOLON]
    parts = [opened(chunk) + mark for chunk, mark in zip(chunks, [*semicolons, []], strict=False)]
    return [token for part in parts for token in part], [0, *accumulate(map(len, parts))]


class StructureParser:
    def __init__(self, tokens: Tokens, start: int, dialect: str) -> None:
        self._tokens, self._at, self._dialect = tokens, start, dialect
        self._depth = 0

    def end_of_part(self) -> int:
        self.part()
        return self._at

    def whole(self) -> Part:
        part = self.part()
        if self._at < len(self._tokens):
            raise StructureError
        return part

    def part(self) -> Part:
        """One statement or structure, without the semicolon after it."""
        if not opens_structure(self._tokens, self._at, self._dialect):
            return self._statement()
        self._depth += 1
        if self._depth > MAX_BLOCK_DEPTH:
            raise StructureError
        self._at = _after_label(self._tokens, self._at)
        first = self._word
        part = (
            self._loop() if first in _LOOPS else self._branch() if first in ("IF", "CASE") else self._block()
        )
        self._expect("END")
        if len(self._up_to()) > 2:  # END IF, END LOOP outer
            raise StructureError
        self._depth -= 1
        return part

    @property
    def _word(self) -> str:
        return word(self._tokens, self._at)

    def _accept(self, *words: str) -> bool:
        found = self._word in words
        self._at += found
        return found

    def _expect(self, *words: str) -> None:
        if not self._accept(*words):
            raise StructureError

    def _up_to(self, *words: str) -> Tokens:
        """The tokens before the next semicolon, or the next of these words outside brackets and CASE."""
        start, depth = self._at, 0
        while self._at < len(self._tokens) and self._word != ";" and (depth or self._word not in words):
            depth += (self._word in ("(", "CASE")) - (self._word in (")", "END"))
            self._at += 1
        return self._tokens[start : self._at]

    def _statement(self) -> Tokens:
        start = self._at
        tokens = self._up_to()
        body = _body_position(tokens, self._dialect)
        if body is None:
            return tokens
        self._at = start + body
        self.part()
        return self._tokens[start : self._at]

    def _body(self) -> list[Part]:
        parts: list[Part] = []
        while self._word not in _ENDS:
            if self._at >= len(self._tokens):
                raise StructureError
            if not self._accept(";"):
                parts.append(self.part())
        return parts

    def _arm(self) -> Arm:
        test = self._up_to("THEN")
        self._expect("THEN")
        if not test:
            raise StructureError
        return Arm(test, self._body())

    def _block(self) -> BlockSyntax:
        block = BlockSyntax(self._tokens[self._at : self._at + 1], [], [], [])
        while self._word != "BEGIN":
            self._accept("DECLARE")
            if self._word != "BEGIN":
                block.declarations.append(self._up_to())
                self._expect(";")
        self._expect("BEGIN")
        self._accept("ATOMIC")
        block.body = self._body()
        if self._accept("EXCEPTION"):
            while self._accept("WHEN"):
                block.handlers.append(self._arm())
        return block

    def _branch(self) -> BranchSyntax:
        branch = BranchSyntax(self._tokens[self._at : self._at + 1], [], [])
        if self._accept("CASE"):
            branch.subject = self._up_to("WHEN")
        while self._accept(*(("ELSEIF", "ELSIF", "WHEN") if branch.arms else ("IF", "WHEN"))):
            branch.arms.append(self._arm())
        if self._accept("ELSE"):
            branch.arms.append(Arm([], self._body()))
        return branch

    def _loop(self) -> LoopSyntax:
        opening = self._tokens[self._at : self._at + 1]
        if not self._accept("LOOP", "REPEAT"):
            opening = self._up_to("DO", "LOOP")
            self._expect("DO", "LOOP")
        body = self._body()
        return LoopSyntax(opening, body, self._up_to("END") if self._accept("UNTIL") else [])
