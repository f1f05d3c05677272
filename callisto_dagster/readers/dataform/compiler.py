"""Gives each action of a session its table and its SQL, with `ref` and the like filled in."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from callisto_dagster.model.code import KnownFile, Variant
from callisto_dagster.model.spelling import table_name
from callisto_dagster.readers.dataform.actions import TABLE_TYPES, DataformAction, copied
from callisto_dagster.readers.dataform.session import DataformSession
from callisto_dagster.readers.lines import found_in
from callisto_dagster.readers.part import UnreadableError, grouped, skim
from callisto_dagster.readers.sandbox.messages import HOLE
from callisto_dagster.readers.scripts.holes import fill_holes
from callisto_dagster.readers.sql_text import without_layout
from callisto_dagster.sql.javascript.library import BuiltinObject
from callisto_dagster.sql.javascript.values import JavaScriptError, is_nullish, is_unknown, plain, to_string

_CLOCK = re.compile(r"\bDate[(.]")
_FOREIGN = re.compile(r"\b(?:require\(|(?:dataform|action|process|global\w*)\.)")
_TYPES = (*TABLE_TYPES, "operations", "assertion", "declaration")


class ActionTarget(NamedTuple):
    """A table's name. In a reference, an empty part fits any."""

    database: str
    schema: str
    name: str

    def spelled(self, dialect: str) -> str:
        return table_name(((part, False) for part in self if part), dialect)

    def in_sql(self, dialect: str) -> str:
        dotted = ".".join(filter(None, self))
        return f"`{dotted}`" if dialect == "bigquery" else dotted

    def fits(self, other: "ActionTarget") -> bool:
        return all(own in ("", part) for own, part in zip(self, other, strict=True))


@dataclass
class Compiled:
    """One action. Its SQL is by SQLX block, and by whether the run is incremental."""

    id: str
    action: DataformAction
    target: ActionTarget
    config: dict[str, Any]
    sql: dict[tuple[str, bool], list[Variant]] = field(default_factory=dict)
    # What it names, each with the line and with the actions that fit; `read` are those that its SQL names.
    references: dict[ActionTarget, tuple[int, list["Compiled"]]] = field(default_factory=dict)
    read: set[ActionTarget] = field(default_factory=set)
    failure: JavaScriptError | None = None
    is_disabled: bool = False

    @property
    def type(self) -> str:
        return self.action.type


class Compiler:
    """`base` is the same project's at the base of a change."""

    def __init__(self, session: DataformSession, base: "Compiler | None") -> None:
        self.session, self._sources, self._base = session, session.sources, base
        self.actions: dict[str, Compiled] = {}
        self._by_name = grouped(self._register())
        for compiled in self.actions.values():
            session.start_counting()
            session.unfollowed = None
            try:
                self._compile(compiled)
                compiled.failure = session.unfollowed
            except JavaScriptError as error:
                compiled.failure = error
            except RecursionError:
                compiled.failure = JavaScriptError("it is nested too deeply")

    def _register(self) -> Iterator[tuple[str, tuple[ActionTarget, Compiled]]]:
        session, settings = self.session, self._sources.settings
        counts: Counter[str] = Counter()
        for action in (one for one in session.actions if one.type != "test"):
            try:
                if action.type not in _TYPES:
                    raise JavaScriptError("it has an action of a type that is not read")
                config = copied(action.config, lambda value: plain(value, ()))
                schema = "assertionSchema" if action.type == "assertion" else "defaultSchema"
                database = self._part(action.config.get("database"), settings.text("defaultDatabase"))
                own = ActionTarget(
                    database,
                    self._part(action.config.get("schema"), settings.text(schema)),
                    self._part(action.config["name"]),
                )
                is_disabled = session.truth(action.config.get("disabled", False))
            except JavaScriptError as error:
                session.failures.setdefault(action.file, error)
                continue
            id = action.file if action.file.endswith((".sqlx", ".sql")) else f"{action.file}::{own.name}"
            counts[id] += 1
            id += f"::{own.database}.{own.schema}::{counts[id]}" if counts[id] > 1 else ""
            target = own if action.type == "declaration" else self._decorated(own)
            self.actions[id] = Compiled(id, action, target, config, is_disabled=is_disabled)
            yield own.name, (own, self.actions[id])

    def _part(self, value: Any, default: str = "") -> str:
        """A part of a table's name. A variable with no value is written as any other unknown parameter."""
        text = "" if is_nullish(value) else to_string(value)
        self._check_known(text)
        return HOLE.sub(r"__\1__", text) or default

    def _check_known(self, text: str, *, may_be_date: bool = False) -> None:
        """A variable with no value is a parameter of the SQL, and so is a date that comes from the clock."""
        for name in HOLE.findall(text):
            is_date = may_be_date and _CLOCK.search(name) and not _FOREIGN.search(name)
            if name not in self.session.unset and not is_date:
                raise self.session.unfollowed or JavaScriptError(
                    "it uses a value that only running it would give"
                )

    def _decorated(self, own: ActionTarget) -> ActionTarget:
        setting = self._sources.settings.text
        parts = (
            (own.database, own.database and setting("databaseSuffix")),
            (own.schema, setting("schemaSuffix")),
            (setting("tablePrefix"), own.name),
        )
        return ActionTarget(*("_".join(filter(None, pair)) for pair in parts))

    def _compile(self, compiled: Compiled) -> None:
        action = compiled.action
        if compiled.type == "declaration":
            return
        for is_incremental in (False, True) if compiled.type == "incremental" else (False,):
            context = self._context(compiled, is_incremental)
            for block, sources in list(action.sql.items()):
                found = [one for source in sources for one in self._statements(source, context, action)]
                compiled.sql[block, is_incremental] = [one for one in found if without_layout(one.sql)]
        self.session.place = action.file, action.line
        for dependency in action.config.get("dependencies", ()):
            self._resolve(compiled, dependency)

    def _statements(self, source: Any, context: dict[str, Any], action: DataformAction) -> Iterator[Variant]:
        given = self.session.call(source, [context]) if callable(source) else source
        for one in given if isinstance(given, list) else [given]:
            if not isinstance(one, Variant):
                text = "" if is_nullish(one) else to_string(one)
                one = found_in(text, skim(self._sources.tree, action.file), action.line)
            if is_unknown(one.sql):
                self._check_known(one.sql, may_be_date=True)
                try:
                    one = replace(
                        one, sql=fill_holes(one.sql, action.file, KnownFile(), self._sources.dialect)
                    )
                except UnreadableError as error:
                    raise JavaScriptError(error.unreadable.reason) from error
            yield one

    def _context(self, compiled: Compiled, is_incremental: bool) -> BuiltinObject:
        target, dialect = compiled.target, self._sources.dialect
        return BuiltinObject(
            "action",
            ref=partial(self._ref, compiled),
            resolve=partial(self._ref, compiled),
            when=self.session.when,
            incremental=lambda: is_incremental,
            name=lambda: target.name,
            schema=lambda: target.schema,
            database=lambda: target.database,
            tags=lambda *_: "",
            **{"self": lambda: target.in_sql(dialect)},
        )

    def _ref(self, compiled: Compiled, *args: Any) -> str:
        wanted = self._resolve(compiled, *args)
        compiled.read.add(wanted)
        return self.table(wanted).in_sql(self._sources.dialect)

    def fitting(self, wanted: ActionTarget) -> list[Compiled]:
        named = self._by_name.get(wanted.name, ())
        return [one for own, one in named if wanted.fits(own) or wanted.fits(one.target)]

    def table(self, wanted: ActionTarget) -> ActionTarget:
        """The table that a reference means, or else meant at the base."""
        fitting = self.fitting(wanted) or (self._base.fitting(wanted) if self._base else [])
        return fitting[0].target if fitting else wanted

    def _resolve(self, compiled: Compiled, *args: Any) -> ActionTarget:
        """Notes a reference. It is a name of up to three parts, a list of these, or an object."""
        first = args[0]
        if isinstance(first, dict):
            parts = [
                first.get("database", first.get("project")),
                first.get("schema", first.get("dataset")),
                first.get("name"),
            ]
        else:
            parts = ["", "", "", *(first if isinstance(first, list) else args)][-3:]
        wanted = ActionTarget(*map(self._part, parts))
        fitting = self.fitting(wanted)
        file, line = self.session.place
        compiled.references.setdefault(
            wanted, (line if file == compiled.action.file else compiled.action.line, fitting)
        )
        return wanted
