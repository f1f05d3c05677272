"""Parses a script into statements. One that cannot be read becomes a note, and the others are kept."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace
from sqlglot import exp
from sqlglot.errors import TokenError

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.dialects import tokenizer_of
from callisto_dagster.sql.limits import MAX_CHARACTERS, MAX_NESTING, ParserLimits
from callisto_dagster.sql.objects.statement import ObjectStatement
from callisto_dagster.sql.parser import blocks, rewrites
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.dropped_arguments import dropped_arguments
from callisto_dagster.sql.parser.leftovers import leftovers
from callisto_dagster.sql.parser.object_readers import READERS
from callisto_dagster.sql.parser.options import (
    Header,
    alter_actions,
    create_options,
    creation_marks,
    has_unknown_body,
    header_of,
    lets_table_evolve,
    options_in,
)
from callisto_dagster.sql.parser.pipelines import PipelineTable, without_live
from callisto_dagster.sql.parser.pipes import unpiped
from callisto_dagster.sql.parser.skipping import opening_words, skipped_part, skipped_statement
from callisto_dagster.sql.parser.syntax import is_balanced, letters_of, syntax_errors, unclosed
from callisto_dagster.sql.parser.tokens import Tokens, word
from callisto_dagster.sql.parser.trees import TreeParser
from callisto_dagster.sql.records import SqlProblem
from callisto_dagster.sql.routines.header import STRINGS, shadowed_names
from callisto_dagster.sql.routines.scripting.control import Rollback
from callisto_dagster.sql.routines.scripting.reading import read_scripting
from callisto_dagster.sql.routines.scripting.structure import joined

_WRAPPER = re.compile(r"(CREATE|ALTER)( OR (REPLACE|ALTER))? (PROC|PROCEDURE)\b")
# In some dialects sqlglot keeps all that follows one of these as text.
_BLOCK_WORDS = frozenset({"BEGIN", "END", "PRINT"})
_ODD_NUMBER = re.compile(r"[_x](?:(?<=\d_)\d|(?<=0x)\b)")
_WITH_ODD_NUMBERS = ("trino", "athena", "postgres", "sqlite")
_LEADING_COMMENTS = re.compile(r"\A(\s*(--[^\n]*|/\*.*?\*/))+", re.S)
_MAX_QUOTING = 3
# With no more tokens than this, only parentheses can nest deeply enough to matter.
_FEW_TOKENS = 1_000


class Statement(Struct):
    tree: exp.Expr
    line: int
    line_shift: int
    nesting: int
    skipped: list[Skipped] = []
    """Its parts that go into no fingerprint. They are attributed to the table that it writes."""
    errors: list[SqlProblem] = []
    evolves: bool = False
    action: ObjectStatement | None = None
    """What binds it, if sqlglot has no tree for it. `tree` is then an empty statement."""


class ScriptParser(TreeParser):
    def __init__(
        self,
        text: str,
        dialect: str,
        line_shift: int,
        quoting: int = 0,
        functions: frozenset[str] = frozenset(),
    ) -> None:
        self.is_tsql = dialect in ("tsql", "fabric")
        super().__init__(cut.without_batch_marks(text) if self.is_tsql else text, dialect, line_shift)
        self.statements: list[Statement] = []
        self.errors: list[SqlProblem] = []
        """The syntax errors of statements that gave no tree."""
        self.skipped: list[Skipped] = []
        self.lists_skipped = True
        """Whether each tree is searched for the parts that the binder ignores."""
        self.possible_variables: set[str] = set()
        capitals = text.upper()
        self._has_history = "SYSTEM_VERSIONING" in capitals or "DATA_DELETION" in capitals
        self._may_evolve = any(name in capitals for name in ("EVOLUTION", "MERGESCHEMA", "AUTOMERGE"))
        self._merges_evolve = False
        self.functions = (
            functions | shadowed_names(text, dialect, True) if "FUNCTION" in capitals else functions
        )
        self._has_live = dialect == "databricks" and "LIVE." in capitals
        self.pipeline_tables: dict[str, PipelineTable] = {}
        self._has_pipes = dialect == "snowflake" and "->>" in text
        self._has_odd_numbers = dialect in _WITH_ODD_NUMBERS and bool(_ODD_NUMBER.search(text))
        self._quoting = quoting
        self._tokens: Tokens = []

    def read(self) -> "ScriptParser":
        if len(self._text) > MAX_CHARACTERS:
            message = f"the script is longer than {MAX_CHARACTERS:,} characters"
            self.notes.append(SqlProblem(1 + self.line_shift, 1, "limit", "", message))
            return self
        tokenizer = tokenizer_of(self.dialect)
        try:
            self._tokens = tokenizer.tokenize(self._text)
            chunks = cut.split(self._tokens) if ";" in self._text else [self._tokens]
        except TokenError as error:
            *chunks, broken = cut.split(tokenizer.tokens)
            line = ((broken or tokenizer.tokens)[-1].line if tokenizer.tokens else 1) + self.line_shift
            message = "a quote or a comment is opened and never closed"
            self.notes.append(SqlProblem(line, 1, "unparsable", "", message))
            self.errors += [] if self._quoting else unclosed(self._text, error, line)
        self._read_chunks(self._whole(chunks, self._tokens))
        tokenizer.tokenize("")  # or it would keep this script's tokens alive
        return self

    def _whole(self, chunks: list[Tokens], every: Tokens) -> Iterable[Tokens]:
        if self.is_tsql:
            return blocks.with_whole_functions(chunks, every)
        return joined(chunks, every, self.dialect, self._opened) if chunks[1:] else chunks

    def _read_chunks(self, chunks: Iterable[Tokens]) -> None:
        for chunk in chunks:
            chunk = self._opened(chunk) if word(chunk, 0) in _BLOCK_WORDS else chunk
            is_unmarked = self.is_tsql and chunk and not blocks.creates_function(chunk)
            for tokens in cut.split_unmarked(chunk) if is_unmarked else (chunk,):
                self.read_statement(tokens)

    def statements_in(self, tokens: Tokens) -> list[Statement]:
        """The statements of a body. They are not added to the script, but what cannot be read is noted."""
        with self.apart() as found:
            self._read_chunks(self._whole(cut.split(tokens), tokens))
        return found

    @contextmanager
    def apart(self) -> Iterator[list[Statement]]:
        """Collects the statements that are read meanwhile, and keeps them out of the script."""
        around, self.statements = self.statements, []
        try:
            yield self.statements
        finally:
            self.statements = around

    @property
    def may_quote(self) -> bool:
        return self._quoting < _MAX_QUOTING

    def unquoted(self, body: Tokens) -> tuple["ScriptParser", Tokens]:
        """The tokens of a body that may be one string, with the parser that reads them."""
        if len(body) != 1 or body[0].token_type not in STRINGS:
            return self, body
        lines = self._text.count("\n", body[0].start, body[0].end)
        return self.within(body[0].text, body[0].line - lines)

    def within(self, text: str, line: int) -> tuple["ScriptParser", Tokens]:
        """The tokens of SQL that stands in a string on this line. Its parser adds to this one's notes."""
        inner = ScriptParser(
            text, self.dialect, self.line_shift + line - 1, self._quoting + 1, self.functions
        )
        inner.notes, inner.errors, inner.skipped = self.notes, self.errors, self.skipped
        inner.possible_variables = self.possible_variables
        try:
            inner._tokens = tokenizer_of(self.dialect).tokenize(inner._text)
        except TokenError:
            message = "a quote or a comment is opened and never closed"
            self.notes.append(SqlProblem(self.line_shift + line, 1, "unparsable", "", message))
        return inner, inner._tokens

    def add(self, action: ObjectStatement, tokens: Tokens, skipped: Iterable[Skipped] = ()) -> None:
        """Adds a statement that a reader in `object_readers` has made. Pass `skipped` through `placed`."""
        self.statements.append(replace(self.statement(action, tokens[0].line), skipped=list(skipped)))

    def statement(self, action: ObjectStatement, line: int) -> Statement:
        return Statement(exp.Semicolon(), line + self.line_shift, self.line_shift, 0, action=action)

    def checked_expression(self, tokens: Tokens) -> exp.Expr | None:
        """An expression, with the notes, syntax errors and skipped parts that a statement would get."""
        with self.apart() as found:
            self.read_statement(
                [*cut.tokens_for("SELECT (", tokens[0]), *tokens, *cut.tokens_for(")", tokens[-1])]
            )
        if len(found) != 1 or type(found[0].tree) is not exp.Select:
            return None
        self.skipped += found[0].skipped
        self.errors += found[0].errors
        inner: exp.Expr = found[0].tree.expressions[0]
        return inner.this if type(inner) is exp.Paren else inner

    def read_statement(self, tokens: Tokens) -> None:
        tokens = without_live(tokens) if self._has_live else tokens
        if self._has_pipes and len(chain := unpiped(tokens)) == 1:
            tokens = chain[0]
        elif self._has_pipes:
            self._read_chunks(chain)
            return
        is_query = word(tokens, 0) in ("SELECT", "WITH") and not word(tokens, 1).startswith("SYSTEM$")
        if tokens and (not is_query or (word(tokens, 0), word(tokens, 3)) == ("WITH", "PROCEDURE")):
            if read_scripting(self._opened(tokens), self):
                return
            tokens = self._unwrapped(tokens)
            tokens = [] if not tokens or self._is_handled_unparsed(tokens) else tokens
        if not tokens:
            return
        depth = self._text.count("(", tokens[0].start, tokens[-1].end)
        if depth > MAX_NESTING or len(tokens) > _FEW_TOKENS:
            depth = cut.nesting(tokens)
        if depth > MAX_NESTING:
            self.note("limit", f"the statement nests more than {MAX_NESTING} levels deep", tokens)
            return
        if "%" in self._text:
            tokens = rewrites.with_plain_markers(tokens)
        if self.functions:
            tokens = rewrites.with_own_functions(tokens, self.functions)
        if self._has_odd_numbers:
            tokens = rewrites.with_whole_numbers(tokens)
        if self.is_tsql:
            tokens = rewrites.with_plain_tsql(tokens)
        header = header_of(tokens) if word(tokens, 0) in ("CREATE", "ALTER") else None
        with ParserLimits(depth):
            if header and word(tokens, 0) == "ALTER":
                self._alter(tokens, header, depth)
            else:
                self._plain(tokens, header, depth)

    def _alter(self, tokens: Tokens, header: Header, depth: int) -> None:
        actions, skipped = alter_actions(tokens, header, self.dialect)
        keys = rewrites.clustering_keys(actions[0]) if len(actions) == 1 else None
        if actions and keys is None:
            listed = cut.with_commas(actions, tokens[0])
            listed = listed if self.is_tsql else rewrites.with_column_words(listed, self.dialect)
            self._plain([*tokens[: header.columns], *listed], None, depth, skipped)
        elif skipped or keys:
            name = tokens[header.name : header.columns]
            named = self._tree([*cut.tokens_for("DROP TABLE", tokens[0]), *name])
            key = self._tree([*cut.tokens_for("SELECT", tokens[0]), *keys]) if keys else None
            if isinstance(named, exp.Drop):
                clustered = [exp.Cluster(expressions=key.expressions)] if isinstance(key, exp.Select) else []
                tree = exp.Alter(this=named.args["tables"][0], kind="TABLE", actions=clustered)
                self._keep(tree, tokens, depth, skipped)
            else:
                self.skipped += self.placed([skipped_part("the ALTER statement", tokens)])

    def _plain(
        self, tokens: Tokens, header: Header | None, depth: int, skipped: Iterable[Skipped] = ()
    ) -> None:
        """`header` is given for a CREATE of a table or a view."""
        tree, read = self._parse(rewrites.without_history_options(tokens) if self._has_history else tokens)
        parsed = tree is not None and not isinstance(tree, exp.Command)
        is_definition = header is not None or isinstance(tree, exp.Alter)
        letters = letters_of(tokens)
        found = syntax_errors(
            tokens, letters, self.dialect, is_definition, parsed, parsed or self._is_balanced
        )
        errors = [replace(error, line=error.line + self.line_shift) for error in found]
        if isinstance(tree, exp.Command):
            self._command(tree, tokens)
        if tree is None or not parsed:
            if errors and header and (created := self._without_query(tokens, header)):
                self._keep(created, tokens, errors=errors)
            else:
                self.errors += errors
            return
        skipped = list(skipped)
        if self.lists_skipped:
            skipped += leftovers(tree, tokens[0].line)
            skipped += dropped_arguments(tokens, letters, self.dialect)
        if header:
            tree.meta.update(creation_marks(tokens, header))
            skipped += create_options(tokens, header, self.dialect)
            if has_unknown_body(tokens, header, read is not tokens):
                self.note("unsupported", "what fills this table is not understood", tokens)
        if read is not tokens:
            lost = rewrites.lost_tokens(tokens[header.columns : header.options] if header else tokens, read)
            skipped += [skipped_part("a part that could not be parsed", lost)] if lost else []
        self._keep(tree, tokens, depth, skipped, errors)

    @cached_property
    def _is_balanced(self) -> bool:
        return is_balanced(self._tokens)

    def _keep(
        self,
        tree: exp.Expr,
        tokens: Tokens,
        depth: int = 0,
        skipped: Iterable[Skipped] = (),
        errors: Iterable[SqlProblem] = (),
    ) -> None:
        line = tokens[0].line + self.line_shift
        evolves = self._may_evolve and lets_table_evolve(tokens)
        evolves |= self._merges_evolve and isinstance(tree, exp.Merge | exp.Insert)
        self.statements.append(
            Statement(tree, line, self.line_shift, depth, self.placed(skipped), list(errors), evolves)
        )

    def _unwrapped(self, tokens: Tokens) -> Tokens:
        """The plain statement inside procedural SQL whose structure is not read, such as T-SQL's.

        Its lineage holds whether or not it runs."""
        inner, sometimes = blocks.without_control(tokens)
        if inner is not tokens:
            self.possible_variables.update(blocks.variables_in(self._opened(tokens)))
        if sometimes:
            self.note("unsupported", "control flow decides which statements run", tokens)
        return inner

    def _read_quoted(self, text: str, line: int) -> None:
        inner = ScriptParser(text, self.dialect, self.line_shift + line - 1, self._quoting + 1).read()
        self.statements += inner.statements
        self.notes += inner.notes
        self.errors += inner.errors
        self.skipped += inner.skipped
        self.possible_variables |= inner.possible_variables

    def _is_handled_unparsed(self, tokens: Tokens) -> bool:
        opened = self._opened(tokens)
        if any(reader(opened, self) for reader in READERS):
            return True
        if word(tokens, 0) == "ROLLBACK":
            if self.statements:
                self.note("unsupported", "what this ROLLBACK undoes is not followed", tokens)
            elif self._quoting:  # It stands alone in a string that a procedure sends.
                self.add(Rollback(), tokens)
            return True
        if settings := blocks.settings_in(tokens, self.dialect):
            known, others = settings
            self._merges_evolve |= lets_table_evolve(tokens)
            for setting in sorted(" ".join(cut.spelling(item)) for item in known):
                self._keep(exp.SessionParameter(this=setting), tokens)
            self.skipped += self.placed(skipped_part("a setting of the session", item) for item in others)
            return True
        skipped = skipped_statement(opened)
        if skipped is not None:
            self.skipped += self.placed(skipped)
            return True
        return self._is_wrapper(tokens)

    def _is_wrapper(self, tokens: Tokens) -> bool:
        """Reads the statements inside a procedure, and skips what is around them."""
        found = _WRAPPER.match(opening_words(tokens[:5]))
        if found is None:
            return False
        if (body := cut.body_start(tokens)) and not _WRAPPER.match(opening_words(tokens[body : body + 5])):
            for part in cut.split_unmarked(tokens[body:]) if self.is_tsql else (tokens[body:],):
                self.read_statement(part)
        else:
            return False
        name = found.group().count(" ") + 1
        options = cut.after_name(tokens, name + 3 * (word(tokens, name) == "IF"))
        named = skipped_part("the name of the procedure", tokens[name - 1 : options])
        pieces = [named, *options_in(tokens[options : body - 1], self.dialect)]
        self.skipped += self.placed(
            replace(each, digest=digest(named.digest, each.digest)) for each in pieces
        )
        return True

    def _command(self, command: exp.Command, tokens: Tokens) -> None:
        """Handles a statement that sqlglot keeps as text. Some, like UNLOAD, have a form in plain SQL."""
        verb = command.name.upper()
        rest = command.expression if isinstance(command.expression, str) else command.text("expression")
        rest = _LEADING_COMMENTS.sub("", rest).strip()
        text = rewrites.in_plain_sql(verb, rest)
        if text is None or self._quoting >= _MAX_QUOTING:
            words = [word(tokens, at) for at in range(4 if word(tokens, 1) == "OR" else 2)]
            named = " ".join(filter(str.isalpha, words if verb in ("CREATE", "ALTER", "DROP") else [verb]))
            self.note("unsupported", f"this {named} statement is not understood", tokens)
            return
        self._read_quoted(text, tokens[0].line)
        if options := tokenizer_of(self.dialect).tokenize(rewrites.unread_options(verb, rest)):
            self.skipped += self.placed(
                [replace(skipped_part(f"the options of {verb}", options), line=tokens[0].line)]
            )
