"""Reads a SQL model's file into one model for each of its blueprints."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property, partial

from msgspec.structs import replace

from callisto_dagster.model.code import ColumnsOf, Definition, Rendering, Skipped, TemplateBranch, Variant
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.part import WORD, Item, read_text
from callisto_dagster.readers.projects import column_check, with_operations
from callisto_dagster.readers.sandbox.messages import SET_VARIABLE
from callisto_dagster.readers.sqlmesh.model_file import Properties, SqlMeshBlock, blocks_in, properties_in
from callisto_dagster.readers.sqlmesh.project import SqlMeshProject, failed, tokens_at
from callisto_dagster.readers.sqlmesh.properties import ModelProperties, written_default
from callisto_dagster.readers.sqlmesh.query import executable, stored_query
from callisto_dagster.readers.sqlmesh.tokens import (
    SqlMeshError,
    SqlMeshToken,
    Tokens,
    arguments,
    flattened,
    items,
    joined,
    name_of,
    split,
    text_of,
)
from callisto_dagster.readers.yaml_file import listed

_DIALECT = re.compile(r"(?i)[(,]\s*dialect\s+['\"]?(\w+)")
_STATEMENT_DEFAULTS = ("pre_statements", "post_statements", "on_virtual_update")
# Macros in these are expanded later, or never matter.
_LEFT_AS_WRITTEN = (
    "audits", "blueprints", "signals", "description", "column_descriptions", "cron", "when_matched",
    "merge_filter",
)  # fmt: skip
_DOTTED = re.compile(r"""(?<![\w"`-])[\w"`-]++(?:\.[\w"`-]++)++""")


def models_in(project: SqlMeshProject, path: str) -> Iterator["SqlModel"]:
    """Raises SqlMeshError and UnreadableError."""
    text = read_text(project.tree, path)
    stated = _DIALECT.search(text)
    blocks = blocks_in(text, (project.dialect_named(stated and stated[1]) or project.dialect).dialect)
    if blocks and blocks[0].kind != "model":
        raise SqlMeshError("it does not start with MODEL", blocks[0].line, "Add one.")
    for blueprint in _blueprints(project, blocks[0]) if blocks else ():
        yield SqlModel(project, path, text, blocks, blueprint)


def _blueprints(project: SqlMeshProject, model: SqlMeshBlock) -> list[dict[str, Tokens]]:
    written = model.properties.get("blueprints")
    if not written:
        return [{}]
    (expanded,) = project.expanded(project.expander(project.dialect.dialect, {}), [written])
    listed = items(expanded)
    if written[0].text.startswith("@") and len(expanded) == 1 and len(listed[0]) > 1:
        listed = [expanded]  # a loop gave just one
    return [arguments(joined(items(one)))[1] for one in listed]


class SqlModel:
    def __init__(
        self,
        project: SqlMeshProject,
        path: str,
        text: str,
        blocks: list[SqlMeshBlock],
        blueprint: dict[str, Tokens],
    ) -> None:
        self.project, self.path, self.text, self._blueprint = project, path, text, blueprint
        self.block, *self.inline_audits = blocks
        self.chosen = (
            project.dialect_named(name_of(self.block.properties.get("dialect", ()))) or project.dialect
        )
        self.dialect = self.chosen.dialect
        header = project.expander(self.dialect, blueprint)
        given = self._with_defaults(self.block.properties)
        (name,) = project.expanded(header, [given["name"]]) if given.get("name") else [self._inferred_name()]
        self.written_name = text_of(name)
        self.target = project.table(self.written_name, self.dialect)
        header = project.expander(self.dialect, self.local)
        self.properties = ModelProperties(self._expanded(given), self.dialect, self.block.line)
        enabled = project.expanded(header, [given["enabled"]])[0] if given.get("enabled") else []
        self.is_enabled = name_of(enabled).lower() not in ("false", "0", "null")
        self._enabled_by = ", ".join(dict.fromkeys(header.variables.reads))

    @property
    def local(self) -> dict[str, Tokens]:
        return self._blueprint | {"this_model": tokens_at(self.written_name, self.block.line, self.dialect)}

    def _inferred_name(self) -> list[SqlMeshToken]:
        parts = self.path.removeprefix(f"{self.project.root}models/").removesuffix(".sql").split("/")
        if not self.project.config.infers_names:
            raise SqlMeshError("its MODEL has no `name`", self.block.line, "Add one.")
        return tokens_at(".".join(parts[-3:]), self.block.line, self.dialect)

    def _with_defaults(self, own: Properties) -> Properties:
        given = dict(own)
        for name, value in self.project.config.model_defaults.items():
            if name not in _STATEMENT_DEFAULTS and value is not None:
                default = tokens_at(written_default(name, value), self.block.line, self.dialect)
                is_merged = name in own and (name == "audits" or name.endswith("_properties"))
                given[name] = (
                    joined([*items(default), *items(own[name])]) if is_merged else own.get(name, default)
                )
        return given

    def _expanded(self, given: Properties) -> Properties:
        expander = self.project.expander(self.dialect, self.local)
        found: Properties = {}
        for name, value in given.items():
            try:
                tokens = (
                    self.project.expanded(expander, [value])[0]
                    if value and name not in _LEFT_AS_WRITTEN
                    else value
                )
            except SqlMeshError:
                if name in ("kind", "columns"):
                    raise
                found[name] = value
            else:
                found |= properties_in(tokens) if name.startswith("@") else {name: tokens}
        self._header_branches = tuple(expander.branches)
        return found

    @property
    def is_built(self) -> bool:
        """A model that a variable or a gateway can enable is read like any other."""
        return self.is_enabled or bool(self._enabled_by)

    @cached_property
    def definition(self) -> Definition:
        properties, project = self.properties, self.project
        id = f"{self.path}::{self.target}" if self._blueprint else self.path
        defaults = project.config.model_defaults
        blueprint = {name: text_of(value) for name, value in self._blueprint.items()}
        rules = [branch.digest for branch in self._header_branches] + ["disabled"] * (not self.is_enabled)
        return replace(
            project.definition(
                id, "model", self.target.rpartition(".")[2], self.path, self.block.line, self.chosen
            ),
            fingerprint=repr_digest(
                self.text, self.target, blueprint, defaults, project.context_of(f"{self.text} {defaults}")
            ),
            target=self.target,
            materialization=properties.materialization,
            incremental=properties.incremental,
            columns=properties.columns,
            owners=tuple(filter(None, [properties.text("owner")])),
            grants=properties.grants,
            is_rewritten=True,
            enabled_by=None if self.is_enabled else self._enabled_by,
            skipped=(*properties.skipped(), *map(_untaken_property, rules)),
        )

    def item(self) -> Item:
        statements = [*self.block.statements, self.block.properties.get("depends_on", ())]
        statements += [one for name in _STATEMENT_DEFAULTS for one in self._defaults(name)]
        text = " ".join(map(text_of, statements))
        if "@" in text or "{" in text:
            text += "\n" + self._as_expanded()
        named = {self.project.table(name, self.dialect) for name in set(_DOTTED.findall(text))}
        definition = replace(
            self.definition, depends_on=tuple(sorted((named & self.project.tables) - {self.target}))
        )
        return Item(definition, partial(self.render, forced={}), text)

    def _as_expanded(self) -> str:
        """Names can be put together by macros, so they may stand in no file."""
        try:
            return " ".join(
                map(
                    text_of,
                    self.project.expanded(
                        self.project.expander(self.dialect, self.local), self.block.statements
                    ),
                )
            )
        except SqlMeshError:
            return self.project.macros.used_by(set(WORD.findall(self.text)))[0]

    @property
    def logic(self) -> str:
        """A hash that ignores comments, layout and harmless properties."""
        code = " ".join(one.text for statement in self.block.statements for one in flattened(statement))
        properties, blueprint = (
            self.properties,
            {name: text_of(value) for name, value in self._blueprint.items()},
        )
        columns = [(one.name, one.type) for one in properties.columns]
        defaults = [self.project.config.model_defaults.get(name) for name in _STATEMENT_DEFAULTS]
        return repr_digest(
            code,
            self.project.context_of(code),
            blueprint,
            columns,
            defaults,
            properties.incremental,
            properties.rules,
        )

    @property
    def unread_statements(self) -> tuple[Skipped, ...]:
        """For a seed, whose statements are not bound."""
        what = "a statement that runs with the seed"
        return tuple(
            Skipped(what=what, digest=repr_digest(text_of(one)), line=one[0].line)
            for one in self.block.statements
        )

    def render(self, columns_of: ColumnsOf, forced: Mapping[str, bool]) -> Rendering:
        try:
            return self._rendering(columns_of, forced)
        except SqlMeshError as error:
            return failed(error, self.path, self.logic)
        except RecursionError:
            return failed(SqlMeshError("it is nested too deeply", None), self.path, self.logic)

    def _rendering(self, columns_of: ColumnsOf, forced: Mapping[str, bool]) -> Rendering:
        project, line, at = self.project, self.block.line, self.block.query_at
        if at is None:
            raise SqlMeshError("it has no query", line)
        expander = project.expander(self.dialect, self.local, columns_of, forced)
        before = self._statements(
            project.expanded(expander, [*self._defaults("pre_statements"), *self.block.statements[:at]])
        )
        query = joined(split(project.expanded(expander, [self.block.statements[at]])[0], ";"), ";")
        later = [
            *self._defaults("post_statements"),
            *self.block.statements[at + 1 :],
            *self._defaults("on_virtual_update"),
        ]
        after = self._statements(project.expanded(expander, later))
        if not query:
            raise SqlMeshError("its macros give no query", line)
        variants, skipped = with_operations(
            stored_query(query, self.properties, self.dialect, line), before, after
        )
        if own := self.properties.own_columns:
            variants.append(column_check(self.written_name, own, line))

        def force(branches: tuple[TemplateBranch, ...]) -> Rendering:
            return self.render(columns_of, {branch.key: branch.value for branch in branches})

        return Rendering(
            tuple(variants),
            skipped=(*skipped, *dict.fromkeys(expander.skipped)),
            rules=self.properties.rules,
            branches=tuple(expander.branches),
            force=force,
        )

    def _defaults(self, name: str) -> list[Tokens]:
        texts = listed(self.project.config.model_defaults.get(name))
        return [
            one for text in texts for one in split(tokens_at(str(text), self.block.line, self.dialect), ";")
        ]

    def _statements(self, expanded: list[list[SqlMeshToken]]) -> list[Variant]:
        return [executable(one, self.dialect) for tokens in expanded for one in split(tokens, ";")]


def _untaken_property(digest: str) -> Skipped:
    return Skipped(what="a property that depends on a variable", digest=digest, remedy=SET_VARIABLE)
