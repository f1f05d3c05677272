"""Compiles one project under each setting that matters, and turns its actions into definitions."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import cached_property, partial

from msgspec.structs import replace

from callisto_dagster.model.code import Definition, Kind, Rendering, Skipped, TemplateBranch, Unreadable
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import table_part
from callisto_dagster.readers.dataform.actions import TABLE_TYPES
from callisto_dagster.readers.dataform.compiler import ActionTarget, Compiled, Compiler
from callisto_dagster.readers.dataform.config import ActionConfig
from callisto_dagster.readers.dataform.rendering import rendering_of
from callisto_dagster.readers.dataform.session import DataformSession, ProjectFiles
from callisto_dagster.readers.dataform.unfollowed import ProjectCode, explained
from callisto_dagster.readers.dataform.untried import SET_VARIABLES
from callisto_dagster.readers.part import Item, prerendered
from callisto_dagster.readers.projects import column_test, content_of
from callisto_dagster.readers.sql_text import without_layout

MAX_COMPILATIONS = 12
_KINDS: dict[str, Kind] = {"operations": "script", "assertion": "test", "declaration": "source"}
_OWN_SETTINGS = "{}"


class DataformProject:
    """`base` is the same project at the base of a change."""

    def __init__(self, sources: ProjectFiles, base: "DataformProject | None") -> None:
        self.sources, self._base, self._dialect = sources, base, sources.dialect
        self.code = ProjectCode(sources)
        # By the settings that each overrides, as JSON.
        self._compilers: dict[str, Compiler] = {}
        # The settings that decide what the code does in ways that were not all tried.
        self.untried: set[str] = set()
        waiting = [_OWN_SETTINGS]
        for key in waiting:
            for name, value in self._compiler(key).session.alternatives:
                other = json.dumps(json.loads(key) | {name: value}, sort_keys=True)
                # Two settings are tried together only if the second matters only under the first.
                if other in waiting or (
                    key != _OWN_SETTINGS and (name, value) in self.own.session.alternatives
                ):
                    continue
                if value is None or len(waiting) == MAX_COMPILATIONS:
                    self.untried.add(name)
                else:
                    waiting.append(other)
        self.tried = {key: self._compiler(key) for key in waiting}

    def _compiler(self, key: str) -> Compiler:
        if key not in self._compilers:
            self._compilers[key] = Compiler(
                DataformSession(self.sources, json.loads(key)), self._base.own if self._base else None
            )
        return self._compilers[key]

    @property
    def own(self) -> Compiler:
        return self._compiler(_OWN_SETTINGS)

    @cached_property
    def items(self) -> list[Item]:
        chosen: dict[str, tuple[str, Compiled]] = {}
        for key, compiler in self.tried.items():
            for id, compiled in compiler.actions.items():
                if id not in chosen or (chosen[id][1].is_disabled and not compiled.is_disabled):
                    chosen[id] = key, compiled
        return [item for key, compiled in chosen.values() for item in self._items(key, compiled)]

    def _items(self, key: str, compiled: Compiled) -> Iterator[Item]:
        config, definition = ActionConfig(compiled.config), self._definition(key, compiled)
        if compiled.is_disabled and not definition.target:
            return
        if compiled.is_disabled or definition.kind == "source":
            # A disabled action is not run, and other actions read what an earlier run left.
            source = replace(definition, kind="source", depends_on=(), incremental=None, materialization=None)
            if compiled.is_disabled:
                source = replace(source, skipped=tuple(config.skipped(definition.line)))
            yield Item(source, prerendered(Rendering()))
            return
        rendering = self._with_branches(self._rendering(compiled), compiled, key)
        skipped = (*config.skipped(definition.line), *self._lost_if_changed(compiled))
        fingerprint = repr_digest(content_of(rendering), replace(definition, line=1))
        text = " ".join(one.sql for one in rendering.variants) or self.code.text(definition.file)
        yield Item(
            replace(definition, fingerprint=fingerprint, skipped=skipped), prerendered(rendering), text
        )
        for kind, expressions in config.assertions() if compiled.type in TABLE_TYPES else ():
            check = column_test(compiled.target.in_sql(self._dialect), expressions, definition.line)
            test = replace(
                definition,
                id=f"{definition.id}::{kind}",
                kind="test",
                name=f"{definition.name}_assertions_{kind}" if definition.file.endswith(".sqlx") else kind,
                fingerprint=content_of(check),
            )
            test = replace(
                test,
                subject=definition.target,
                depends_on=(definition.target or "",),
                target=None,
                incremental=None,
                materialization=None,
            )
            yield Item(test, prerendered(check))

    def _definition(self, key: str, compiled: Compiled) -> Definition:
        kind, dialect = _KINDS.get(compiled.type, "model"), self._dialect
        has_table = kind in ("model", "source") or (kind == "script" and compiled.config.get("hasOutput"))
        target = compiled.target.spelled(dialect)
        read = sorted({self.tried[key].table(wanted).spelled(dialect) for wanted in compiled.read} - {target})
        database = self.sources.settings.text("defaultDatabase")
        return Definition(
            id=compiled.id,
            kind=kind,
            name=compiled.target.name,
            file=compiled.action.file,
            line=compiled.action.line,
            fingerprint=target,
            dialect=dialect,
            dialect_source="profile",
            target=target if has_table else None,
            default_db=table_part(database, False, dialect) or None,
            depends_on=tuple(read),
            materialization=compiled.type if kind == "model" else None,
            incremental=ActionConfig(compiled.config).incremental(dialect),
            subject=next(iter(read), target) if kind == "test" else None,
            enabled_by=", ".join(json.loads(key)) or None,
        )

    def _rendering(self, compiled: Compiled) -> Rendering:
        file = compiled.action.file
        if compiled.failure:
            why, logic = explained(compiled.failure, file), self.code.logic(file)
            is_certain = compiled.failure.is_thrown and not self.own.session.failures
            return (
                Rendering(broken=why, logic=logic) if is_certain else Rendering(unreadable=why, logic=logic)
            )
        rendering = rendering_of(compiled, self._dialect)
        if refusal := next(self._refusals(compiled), None):
            return Rendering(broken=refusal, logic=content_of(rendering))
        return rendering

    def _refusals(self, compiled: Compiled) -> Iterator[Unreadable]:
        file = compiled.action.file
        # If the base has the semicolon too, the project's release of Dataform lets it pass.
        earlier = self._base.own.actions.get(compiled.id) if self._base else compiled
        if _ends_in_semicolon(compiled) and not (earlier and _ends_in_semicolon(earlier)):
            yield Unreadable(file, "its query ends in `;`, which Dataform refuses", "Remove it.")
        for wanted, (line, fitting) in compiled.references.items():
            name = code(wanted.name)
            if len({one.target for one in fitting}) > 1:
                yield Unreadable(
                    file, f"{name} is ambiguous, as two actions have that name", "Name its schema.", line
                )
            elif not fitting and self._is_newly_missing(wanted):
                yield Unreadable(
                    file, f"it refers to {name}, which no action defines", "Mend the name.", line
                )
            elif wanted in compiled.read and any(
                one.type == "operations" and not one.config.get("hasOutput") for one in fitting
            ):
                yield Unreadable(
                    file, f"it reads {name}, an operation with no output", "Set `hasOutput`.", line
                )

    def _is_newly_missing(self, wanted: ActionTarget) -> bool:
        """A name that the base could not resolve either may come from code that we cannot follow."""
        if self._base is None or "_assertions_" in wanted.name or wanted.name in self._base._unresolved:
            return False
        failures = self.own.session.failures
        if self._base.own.fitting(wanted):
            return all(self._base.code.logic(path) == self.code.logic(path) for path in failures)
        return not failures

    @cached_property
    def _unresolved(self) -> set[str]:
        actions = (one for compiler in self.tried.values() for one in compiler.actions.values())
        return {wanted.name for one in actions for wanted, (_, found) in one.references.items() if not found}

    def _with_branches(self, usual: Rendering, compiled: Compiled, own_key: str) -> Rendering:
        others = {key: self._under(compiled.id, key) for key in self.tried if key != own_key}
        others = {
            key: one for key, one in others.items() if one.variants and content_of(one) != content_of(usual)
        }
        if not usual.variants:
            return usual
        if compiled.type in TABLE_TYPES:
            branches = (
                TemplateBranch(key, True, tuple(json.loads(key)), content_of(one))
                for key, one in others.items()
            )
            return replace(usual, branches=tuple(branches), force=partial(self._forced, compiled.id))
        what = "what it runs under other settings"
        skipped = (
            Skipped(what=what, digest=repr_digest(key, _difference(usual, one)), remedy=SET_VARIABLES)
            for key, one in others.items()
        )
        return replace(usual, skipped=tuple(skipped))

    def _forced(self, id: str, branches: tuple[TemplateBranch, ...]) -> Rendering:
        return self._under(id, branches[-1].key)

    def _under(self, id: str, key: str) -> Rendering:
        compiled = self._compiler(key).actions.get(id)
        return Rendering() if compiled is None or compiled.is_disabled else self._rendering(compiled)

    def _lost_if_changed(self, compiled: Compiled) -> Iterator[Skipped]:
        """What it waits for without reading it, and how other settings would build it differently."""
        for _, fitting in (compiled.references[one] for one in compiled.references.keys() - compiled.read):
            for other in (one for one in fitting if one.type == "operations"):
                yield Skipped(
                    what=f"its wait for {code(other.target.name)}",
                    digest=other.target.name,
                    only_if_lost=True,
                )
        own = self._settings_of(compiled)
        for key, compiler in self.tried.items():
            other_settings = self._settings_of(compiler.actions.get(compiled.id))
            if differing := {name: value for name, value in other_settings.items() if own[name] != value}:
                what = f"how it is built under another {code(', '.join(json.loads(key)))}"
                yield Skipped(what=what, digest=repr_digest(key, differing), remedy=SET_VARIABLES)

    def _settings_of(self, compiled: Compiled | None) -> dict[str, object]:
        if compiled is None or compiled.is_disabled:
            return {"runs": False}
        config = ActionConfig(compiled.config)
        settings = [compiled.type, config.incremental(self._dialect), config.rules, list(config.skipped(0))]
        return {"runs": True, "target": compiled.target, "settings": settings}


def _ends_in_semicolon(compiled: Compiled) -> bool:
    queries = compiled.sql.get(("sql", False), ()) if compiled.type != "operations" else ()
    return any(query.sql.rstrip().endswith(";") for query in queries)


def _difference(usual: Rendering, other: Rendering) -> list[tuple[list[str], list[str]]]:
    """The words that other settings take out of an action's SQL, and put into it."""
    old, new = (without_layout(side.variants[0].sql).split() for side in (usual, other))
    edits = SequenceMatcher(None, old, new).get_opcodes()
    return [(old[a:b], new[c:d]) for kind, a, b, c, d in edits if kind != "equal"]
