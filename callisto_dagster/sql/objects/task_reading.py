"""Reads the clauses and the SQL of a task, a pipe or an alert."""

from typing import TYPE_CHECKING

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.objects import EXECUTED, FINALIZE, RESUMED, RUNS_BY_ITSELF, STATE, SUSPENDED, WHEN
from callisto_dagster.sql.objects.bodies import BodyPart, TaskBody
from callisto_dagster.sql.objects.header import (
    ObjectHeader,
    end_of_name,
    hashed,
    name_in,
    position_of,
    read_header,
    read_options,
    spelled,
    unset_names,
)
from callisto_dagster.sql.objects.tasks import ConfigureTask, EnableDependents, TaskClauses
from callisto_dagster.sql.parser import tokens as cut
from callisto_dagster.sql.parser.tokens import T, Tokens, spelling, word

if TYPE_CHECKING:
    from callisto_dagster.sql.parser.parsing import ScriptParser

# Cost, logging, and what happens after a failure.
_HARMLESS = frozenset({
    "warehouse", "user_task_managed_initial_warehouse_size", "serverless_task_min_statement_size",
    "serverless_task_max_statement_size", "target_completion_interval", "user_task_timeout_ms",
    "statement_timeout_in_seconds", "suspend_task_after_num_failures", "suspend_alert_after_num_failures",
    "task_auto_retry_attempts", "error_integration", "success_integration", "log_level", "query_tag",
    "comment",
})  # fmt: skip
_SHORT_STATEMENT = 50
_PAUSED = "pipe_execution_paused"


def read_task(header: ObjectHeader, parser: "ScriptParser") -> bool:
    reader = _TaskReader(header, parser)
    if header.verb == "EXECUTE":
        is_read = reader.run_once(header.rest)
    else:
        is_read = reader.create() if header.verb == "CREATE" else reader.alter()
    return is_read and reader.add()


def read_enabling(tokens: Tokens, parser: "ScriptParser") -> bool:
    """`SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('root')`, or the same with CALL."""
    is_call = [word(tokens, at) for at in (1, 2, 4)] == ["SYSTEM$TASK_DEPENDENTS_ENABLE", "(", ")"]
    if not (is_call and len(tokens) == 5 and (name := name_in(tokens[3:4], parser))):
        return False
    header = ObjectHeader("ALTER", "task", name, tokens, 3, 4, False, False, False, False)
    parser.add(EnableDependents(header), tokens)
    return True


class _TaskReader:
    def __init__(self, header: ObjectHeader, parser: "ScriptParser") -> None:
        self._header, self._parser = header, parser
        self._clauses = TaskClauses()
        self._sql: dict[str, Tokens] = {}

    def add(self) -> bool:
        header, parser = self._header, self._parser
        nested = (read_header(sql, parser) for sql in self._sql.values() if len(sql) > _SHORT_STATEMENT)
        if any(one and one.kind in RUNS_BY_ITSELF for one in nested):
            return False  # It defines another such object, which may do the same without end.
        parts = {name: self._parsed(name, tokens) for name, tokens in self._sql.items()}
        if not parts and self._clauses == TaskClauses():
            return True
        text = parser.text_of(header.tokens)
        parser.add(ConfigureTask(header, self._clauses, text), header.tokens)
        if parts:
            parser.add(TaskBody(header, self._clauses, parts, text), header.tokens)
        return True

    def _parsed(self, name: str, tokens: Tokens) -> BodyPart:
        """What cannot be parsed stays with the body, since it runs long after the script that creates it."""
        parser = self._parser
        notes, errors = len(parser.notes), len(parser.errors)
        inner, tokens = parser.unquoted(tokens)
        self._clauses.parts[name] = digest(*spelling(tokens))
        part = BodyPart(inner.statements_in(tokens), parser.notes[notes:], parser.errors[errors:])
        del parser.notes[notes:], parser.errors[errors:]
        return part

    def create(self) -> bool:
        rest = self._header.rest
        if self._header.kind == "alert":
            end, then = position_of(rest, "IF", "("), position_of(rest, "THEN")
            if end is None or then is None or not self._condition(rest[end + 2 : then - 1]):
                return False
            self._sql["body"] = rest[then + 1 :]
        else:
            starts = (at for at in cut.top_level(rest) if word(rest, at) == "AS")
            end = next((at for at in starts if at == 0 or word(rest, at - 1) != "EXECUTE"), None)
            if end is None:
                return False
            self._sql["body"] = rest[end + 1 :]
        return bool(self._sql["body"]) and self._settings(rest[:end])

    def alter(self) -> bool:
        rest, clauses = self._header.rest, self._clauses
        action = (word(rest, 0), word(rest, 1))
        match action:
            case ("RESUME" | "SUSPEND", ""):
                clauses.options[STATE] = RESUMED if action[0] == "RESUME" else SUSPENDED
            case ("REFRESH", _):
                return self.run_once(rest)
            case ("ADD" | "REMOVE", "AFTER"):
                names = clauses.after if action[0] == "ADD" else clauses.no_longer_after
                return self._names(rest, 2, names) == len(rest)
            case ("MODIFY", "AS" | "ACTION"):
                self._sql["body"] = rest[2:]
            case ("MODIFY", "CONDITION"):
                return self._condition(rest[2:])
            case ("MODIFY", "WHEN"):
                self._when(rest[2:])
            case ("REMOVE", "WHEN"):
                clauses.unset.append(WHEN)
            case ("SET" | "UNSET", "TAG" | "CONTACT"):
                pass
            case ("SET", _):
                return self._settings(rest[1:])
            case ("UNSET", _):
                names_unset = (STATE if name == _PAUSED else name for name in unset_names(rest[1:]))
                clauses.unset += [name for name in names_unset if name not in _HARMLESS]
            case _:
                return False
        return True

    def run_once(self, how: Tokens) -> bool:
        self._clauses.options[EXECUTED] = digest(*spelling(how))
        return True

    def _condition(self, tokens: Tokens) -> bool:
        if (word(tokens, 0), word(tokens, 1)) != ("EXISTS", "(") or cut.after_group(tokens, 1) < len(tokens):
            return False
        self._sql["condition"] = tokens[2:-1]
        return True

    def _settings(self, tokens: Tokens) -> bool:
        clauses = self._clauses
        if (when := position_of(tokens, "WHEN")) is not None:
            # The condition comes last, but other clauses after it are seen too.
            end = next((at for at in range(when, len(tokens)) if _starts_clause(tokens, at)), len(tokens))
            self._when(tokens[when + 1 : end])
            tokens = [*tokens[:when], *tokens[end:]]
        if (after := position_of(tokens, "AFTER")) is not None:
            after_names = self._names(tokens, after + 1, clauses.after)
            if after_names is None:
                return False
            tokens = [*tokens[:after], *tokens[after_names:]]
        options = read_options(tokens)
        if root := options.pop(FINALIZE, None):
            clauses.finalizes = name_in(root, self._parser)
        if paused := options.pop(_PAUSED, None):
            clauses.options[STATE] = SUSPENDED if spelled(_PAUSED, paused) == "TRUE" else RESUMED
        if self._header.verb == "CREATE" and spelled("", options.get("auto_ingest", [])) == "FALSE":
            del options["auto_ingest"]
        clauses.options |= hashed(options, _HARMLESS)
        return not root or clauses.finalizes is not None

    def _names(self, tokens: Tokens, start: int, found: list[exp.Expr]) -> int | None:
        """Adds the names of a list to `found`, and gives the position after them."""
        while True:
            end = end_of_name(tokens, start)
            name = name_in(tokens[start:end], self._parser)
            if name is None:
                return None
            found.append(name)
            if word(tokens, end) != "," or word(tokens, end + 2) == "=":
                return end
            start = end + 1

    def _when(self, tokens: Tokens) -> None:
        words = spelling(tokens)
        for at, token in enumerate(tokens):
            if at > 1 and word(tokens, at - 2) == "SYSTEM$STREAM_HAS_DATA" and token.token_type is T.STRING:
                self._clauses.streams.append(exp.Literal.string(token.text))
                words[at] = "?"
        self._clauses.when = digest(*words)


def _starts_clause(tokens: Tokens, at: int) -> bool:
    is_option = word(tokens, at).lower() in (*_HARMLESS, "schedule") and word(tokens, at + 1) == "="
    return is_option or word(tokens, at) == "AFTER"
