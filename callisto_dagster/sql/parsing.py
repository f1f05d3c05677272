"""Text to statements. One that cannot be read becomes a note, and the others are kept."""

import logging
import re

from msgspec import Struct
from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.tokens import TokenType

from callisto_dagster.sql import blocks
from callisto_dagster.sql import tokens as cut
from callisto_dagster.sql.dialects import grammar_of, tokenizer_of
from callisto_dagster.sql.limits import MAX_CHARACTERS, MAX_NESTING, Room
from callisto_dagster.sql.mending import (
    in_plain_sql,
    variants,
    with_column_words,
    with_plain_markers,
    with_plain_tsql,
)
from callisto_dagster.sql.records import NoteKind, Problem
from callisto_dagster.sql.tokens import Tokens, word

# sqlglot logs each statement that it cannot read, literals and all.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

# Statements that change neither the columns nor the rows of any table.
_HARMLESS = re.compile(
    r"""(
    GRANT|REVOKE|DENY|SHOW|DESC|DESCRIBE|EXPLAIN|COMMENT|ANALYZE|VACUUM|OPTIMIZE|REFRESH|MSCK|UNCACHE|LOCK
    |UNLOCK|COMMIT|SAVEPOINT|START\ TRANSACTION|END|PRINT|UNSET|RESET|LIST|LS|REMOVE|RM|PUT|GET
    |INSTALL|PRAGMA|CHECKPOINT|ATTACH|DETACH|REINDEX|UPDATE\ STATISTICS|ASSERT|RETURN
    |RAISE\ (NOTICE|INFO|DEBUG|LOG|WARNING)
    |SET\ (NOCOUNT|ANSI_\w+|QUOTED_IDENTIFIER|XACT_ABORT|IDENTITY_INSERT|TRANSACTION|ROLE|NAMES
        |TIME\ ZONE|DATEFIRST|DATEFORMAT|HIVE|SPARK|MAPRED\w*|TEZ)
    |USE\ (ROLE|WAREHOUSE|SECONDARY)
    |BEGIN(\ (TRAN|TRANSACTION|WORK|NAME|ISOLATION)|$)
    |(CREATE|ALTER|DROP)(\ OR\ (REPLACE|ALTER))?
        (\ (TEMP|TEMPORARY|TRANSIENT|UNIQUE|(NON)?CLUSTERED|COLUMNSTORE))*
        \ (INDEX|ROLE|USER|WAREHOUSE|SESSION|STAGE|FILE\ FORMAT|SEQUENCE|TAG|EXTENSION|STATISTICS|SECRET
        |SHARE|\w+\ INTEGRATION|RESOURCE\ MONITOR|NETWORK)
    |(ALTER|DROP)\ (TASK|PIPE)(?!.*\ AS\b)
    |CREATE(\ TRANSIENT)?\ (SCHEMA|DATABASE)(?!.*\ CLONE\ )
    |ALTER(\ \w+)?\ (TABLE|VIEW)(\ IF\ EXISTS|\ ONLY)?\ \S*\ (\.\ \S*\ )*
        (OWNER|CLUSTER\ BY|RECLUSTER|SUSPEND|RESUME|REFRESH|(UN)?SET\ (?!SCHEMA|LOCATION)\w+
        |(ADD|DROP)\ (CONSTRAINT|SEARCH|PRIMARY\ KEY|FOREIGN\ KEY|UNIQUE|INDEX)
        |(ALTER|MODIFY)(\ COLUMN)?\ \S*\ (COMMENT|(UN)?SET\ (TAG|COMMENT)))
    )(\b|$)""",
    re.VERBOSE,
)
_WRAPPER = re.compile(r"(CREATE|ALTER)( OR (REPLACE|ALTER))? (TASK|PIPE|PROC|PROCEDURE)\b")
_DEEPEST_QUOTING = 3
_SPARE_NODES = 50_000
_NODES_PER_TOKEN = 20
# With no more tokens than this, only parentheses can nest deeply enough to matter.
_FEW_TOKENS = 1_000


class Statement(Struct):
    tree: exp.Expr
    line: int
    line_shift: int
    nesting: int


class Reader:
    def __init__(self, text: str, dialect: str, line_shift: int, quoting: int = 0) -> None:
        self.statements: list[Statement] = []
        self.notes: list[Problem] = []
        self._dialect = dialect
        self._is_tsql = dialect in ("tsql", "fabric")
        self._text = cut.without_batch_marks(text) if self._is_tsql else text
        self._shift = line_shift
        self._quoting = quoting
        self._declaring = False

    def read(self) -> "Reader":
        if len(self._text) > MAX_CHARACTERS:
            message = f"the script is longer than {MAX_CHARACTERS:,} characters"
            self.notes.append(Problem(1 + self._shift, 1, "limit", "", message))
            return self
        tokenizer = tokenizer_of(self._dialect)
        try:
            every = tokenizer.tokenize(self._text)
            chunks = list(cut.split(every)) if ";" in self._text else [every]
        except TokenError:
            *chunks, broken = cut.split(tokenizer.tokens)
            line = (broken or tokenizer.tokens)[-1].line if tokenizer.tokens else 1
            message = "a quote or a comment is opened and never closed"
            self.notes.append(Problem(line + self._shift, 1, "unparsable", "", message))
        tokenizer.tokenize("")  # or it would keep this script's tokens alive
        for chunk in chunks:
            for tokens in cut.split_unmarked(chunk) if self._is_tsql and chunk else (chunk,):
                self._statement(tokens)
        return self

    def _note(self, kind: NoteKind, message: str, tokens: Tokens) -> None:
        first = tokens[0]
        column = max(first.col - (first.end - first.start), 1)
        self.notes.append(Problem(first.line + self._shift, column, kind, "", message))

    def _statement(self, tokens: Tokens) -> None:
        if tokens and word(tokens, 0) not in ("SELECT", "WITH"):
            tokens = self._unwrapped(tokens)
            tokens = [] if not tokens or self._is_handled_as_words(tokens) else tokens
        if not tokens:
            return
        depth = self._text.count("(", tokens[0].start, tokens[-1].end)
        if depth > MAX_NESTING or len(tokens) > _FEW_TOKENS:
            depth = cut.nesting(tokens)
        if depth > MAX_NESTING:
            self._note("limit", f"the statement nests more than {MAX_NESTING} levels deep", tokens)
            return
        if "%" in self._text:
            tokens = with_plain_markers(tokens)
        if self._is_tsql:
            tokens = with_plain_tsql(tokens)
        elif word(tokens, 0) == "ALTER":
            tokens = with_column_words(tokens)
        with Room(depth):
            tree = self._parse(tokens)
        if isinstance(tree, exp.Command):
            self._command(tree, tokens)
        elif tree is not None:
            self._keep(tree, tokens, depth)

    def _keep(self, tree: exp.Expr, tokens: Tokens, depth: int = 0) -> None:
        self.statements.append(Statement(tree, tokens[0].line + self._shift, self._shift, depth))

    def _unwrapped(self, tokens: Tokens) -> Tokens:
        """The plain statement inside procedural SQL. Its lineage holds whether or not it runs."""
        inner, sometimes = blocks.without_control(tokens)
        if sometimes:
            self._note("unsupported", "control flow decides which statements run", tokens)
        if self._dialect not in ("snowflake", "postgres", "redshift"):
            return inner
        first = word(tokens, 0)
        opens = first == "DECLARE" and word(tokens, 2) != "CURSOR"
        self._declaring = opens or (self._declaring and first not in cut.STARTERS)
        return blocks.as_assignment(inner, self._declaring) or inner

    def _read_quoted(self, text: str, line: int) -> None:
        inner = Reader(text, self._dialect, self._shift + line - 1, self._quoting + 1).read()
        self.statements += inner.statements
        self.notes += inner.notes

    def _is_handled_as_words(self, tokens: Tokens) -> bool:
        if word(tokens, 0) == "ROLLBACK":
            if self.statements:
                self._note("unsupported", "what this ROLLBACK undoes is not followed", tokens)
            return True
        for setting in blocks.settings_in(tokens, self._dialect):
            self._keep(exp.SessionParameter(this=setting), tokens)
        if self._dialect == "snowflake" and not self._quoting and (at := blocks.procedure_body(tokens)):
            self._read_quoted(tokens[at].text, tokens[at].line - tokens[at].text.count("\n"))
            return True
        opening = " ".join(word(tokens, at) for at in range(min(len(tokens), 16)))
        if _HARMLESS.match(opening) and not (word(tokens, 0) == "ALTER" and _changes_columns(tokens)):
            return True
        body = cut.body_start(tokens) if _WRAPPER.match(opening) else None
        if body is None or _WRAPPER.match(" ".join(word(tokens, body + at) for at in range(4))):
            return False
        for part in cut.split_unmarked(tokens[body:]) if self._is_tsql else (tokens[body:],):
            self._statement(part)
        return True

    def _tree(self, tokens: Tokens) -> exp.Expr | Exception | None:
        # sqlglot backtracks exponentially on a few shapes. It counts the nodes that it tries.
        most = _SPARE_NODES + _NODES_PER_TOKEN * len(tokens)
        parser = grammar_of(self._dialect).parser(max_nodes=most)
        tree: exp.Expr | Exception | None
        try:
            tree = parser.parse(tokens, self._text)[0]
        except Exception as error:  # sqlglot raises more than ParseError on malformed SQL.
            tree = error
        return RecursionError() if parser._node_count > most else tree

    def _parse(self, tokens: Tokens) -> exp.Expr | None:
        tree = self._tree(tokens)
        if isinstance(tree, Exception | exp.Command):
            retried = map(self._tree, variants(tokens))
            tree = next((each for each in retried if not isinstance(each, Exception | exp.Command)), tree)
        if isinstance(tree, RecursionError):
            self._note("limit", "the statement nests too deeply", tokens)
        elif isinstance(tree, Exception):
            self._unparsable(tree, tokens)
        return None if isinstance(tree, Exception) else tree

    def _unparsable(self, error: Exception, tokens: Tokens) -> None:
        # sqlglot's own message quotes the SQL around the place, which may hold literals.
        found = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
        place = (found.get("line"), found.get("col"))
        at = next((at for at, token in enumerate(tokens) if (token.line, token.col) == place), 0)
        shown = (
            word(tokens, at) and tokens[at].token_type is not TokenType.NUMBER and len(tokens[at].text) < 40
        )
        near = f" near {tokens[at].text}" if shown else ""
        self._note("unparsable", f"cannot be read as {self._dialect} SQL{near}", tokens[at:])

    def _command(self, command: exp.Command, tokens: Tokens) -> None:
        """sqlglot keeps these as text. Some are other statements in disguise."""
        verb = command.name.upper()
        rest = command.expression if isinstance(command.expression, str) else command.text("expression")
        text = in_plain_sql(verb, rest.strip())
        if text is None or self._quoting >= _DEEPEST_QUOTING:
            words = [word(tokens, at) for at in range(4 if word(tokens, 1) == "OR" else 2)]
            named = " ".join(filter(str.isalpha, words if verb in ("CREATE", "ALTER", "DROP") else [verb]))
            self._note("unsupported", f"this {named} statement is not understood", tokens)
            return
        self._read_quoted(text, tokens[0].line)


def _changes_columns(tokens: Tokens) -> bool:
    """Whether an ALTER goes on, after its harmless first action, to one that may matter."""
    later = (word(tokens, at + 1) for at in cut.top_level(tokens) if word(tokens, at) == ",")
    return any(verb in ("ADD", "DROP", "ALTER", "RENAME", "MODIFY", "CHANGE") for verb in later)
