"""Makes the definition of a dbt node, and those of its tests."""

from collections.abc import Iterable
from functools import cache, partial

from msgspec.structs import replace

from callisto_dagster.model.code import (
    ColumnsOf,
    Contract,
    DeclaredColumn,
    Definition,
    Kind,
    Rendering,
    Skipped,
)
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import column_name, split_name, table_part
from callisto_dagster.readers.dbt.build_rules import type_name
from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.checks.generic_tests import ColumnCheck, GenericTests
from callisto_dagster.readers.dbt.checks.named_columns import NamedColumns, setting_checks
from callisto_dagster.readers.dbt.checks.queries import CheckRenderer
from callisto_dagster.readers.dbt.checks.unit_tests import UnitTests
from callisto_dagster.readers.dbt.project.locations import SettingLocations
from callisto_dagster.readers.dbt.project.manifest import Manifests
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.sides import SideValues
from callisto_dagster.readers.dbt.seed import render_seed, seed_columns
from callisto_dagster.readers.dbt.settings.incremental import IncrementalRules
from callisto_dagster.readers.dbt.settings.node_settings import changed_placement, skipped_settings
from callisto_dagster.readers.dbt.settings.tags import data_tags
from callisto_dagster.readers.dbt.templates.render import Renderer
from callisto_dagster.readers.dbt.templates.usage import literals
from callisto_dagster.readers.owners import handle
from callisto_dagster.readers.part import Item, prerendered
from callisto_dagster.readers.sandbox.messages import UNKNOWN_DATABASE
from callisto_dagster.readers.sql_text import dotted_names, used_names, without_layout
from callisto_dagster.readers.yaml_file import Entry, listed

_KINDS: dict[str, Kind] = {"seed": "seed", "source": "source", "test": "test"}  # the others are models


class ItemMaker:
    def __init__(
        self, selection: NodeSelection, manifests: Manifests, sides: SideValues, id_prefix: str
    ) -> None:
        self.selection, self.id_prefix = selection, id_prefix
        self._graph = graph = selection.graph
        self._project = project = graph.project
        self._sides = sides
        self.renderer = Renderer(selection, manifests, sides)
        self._dialect = project.dialect
        self.locations = SettingLocations(project)
        self._incremental = IncrementalRules(graph)
        self._named = NamedColumns(graph, self._incremental, self.locations)
        self._generic = GenericTests(project)
        self.unit_tests = [UnitTests(graph, package) for package in project.packages.values()]
        self._column = cache(self._spell_column)
        self.item = cache(self._item)
        self.checks = cache(self._checks)

    def definition(self, node: DbtNode, kind: Kind, fingerprint: str) -> Definition:
        """The fields that every kind of definition fills in the same way."""
        project, target = self._project, self._project.target.values
        quoted = project.scope.quoted
        # Two root projects can install one package, and each builds its models.
        installer = "" if node.package is project.root else f"{project.name}/"
        database = None if target["database"] == UNKNOWN_DATABASE else target["database"]
        return Definition(
            id=self.id_prefix + installer + node.unique_id,
            kind=kind,
            name=node.name,
            file=node.file,
            line=node.line,
            fingerprint=fingerprint,
            dialect=self._dialect,
            dialect_source=project.target.chosen.source,
            enabled_by=node.enabled_by,
            default_db=database and table_part(database, quoted[0], self._dialect),
            default_schema=table_part(target["schema"], quoted[1], self._dialect),
            depends_on=self.relations(self._graph.inputs(node)),
            owners=self._owners(node),
        )

    def relations(self, keys: Iterable[str]) -> tuple[str, ...]:
        names = filter(None, map(self._graph.last_relation, keys))
        return tuple(dict.fromkeys(map(self._graph.spelled, names)))

    def sql_names(self, node: DbtNode) -> str:
        """The tables that its templates may name in place of a `ref`, and the functions that they may use."""
        symbols = self._project.symbols
        used = (f"{used_names(text)} {symbols.sql_names(text)}" for text in (node.text, *node.hooks))
        return " ".join([dotted_names(node.text), *used])

    def _item(self, node: DbtNode) -> Item:
        columns = seed_columns(node, self._dialect) if node.kind == "seed" else self._documented(node)
        contract = Contract(node.package.label + (node.properties_path or node.path), columns)
        definition = replace(
            self.definition(node, _KINDS.get(node.kind, "model"), node.unique_id),
            unique_id=node.unique_id,
            target=self._graph.spelled(node.relation) if node.relation else None,
            materialization=node.materialization,
            incremental=self._incremental.of(node, self._column),
            columns=columns,
            contract=contract if node.has_contract else None,
            unique_keys=tuple(tuple(map(self._column, key)) for key in node.unique_keys()),
            tags=data_tags(node, self._column),
            grants=frozenset(
                (privilege.lower(), str(grantee).lower())
                for privilege, grantees in node.config.get("grants", {}).items()
                for grantee in grantees
            ),
        )
        if self.selection.has(node.handle):
            definition = self._to_compare(node, definition)
        if node.kind == "source":
            return Item(definition, prerendered(Rendering()))
        if node.kind == "seed":
            return Item(definition, partial(self._render_seed, node, definition))
        if node.kind == "test":
            definition = replace(definition, subject=next(iter(definition.depends_on), None))
        text = self.sql_names(node) if self.selection.has(node.handle) else ""
        return Item(definition, partial(self._render, node, definition), text)

    def _to_compare(self, node: DbtNode, definition: Definition) -> Definition:
        """Adds what shows whether the two sides differ. A node outside the selection needs none of it."""
        content = node.package.tree.files[node.path] if node.kind == "seed" else None
        constraints = node.has_constraints and [
            h.get("constraints") for h in (node.properties, *node.columns)
        ]
        promised = definition.contract and [column.name for column in definition.columns]
        fingerprint = repr_digest(
            self.renderer.fingerprint(node), content, definition.incremental, promised, constraints
        )
        self._sides.note(definition.id, fingerprint)
        skipped = (
            *skipped_settings(node, definition.target, self.locations),
            *self._retyped(node, definition),
            *changed_placement(self._project, node, definition.id, self._sides, self.locations),
        )
        return replace(definition, fingerprint=fingerprint, skipped=skipped)

    def _render(self, node: DbtNode, definition: Definition, columns_of: ColumnsOf) -> Rendering:
        rendering = self.renderer.render(node, definition, columns_of)
        if not rendering.variants:
            return rendering
        return replace(rendering, variants=(*rendering.variants, *self._named.variants(node)))

    def _render_seed(self, node: DbtNode, definition: Definition, _: ColumnsOf) -> Rendering:
        """Renders a seed. Its hooks may load the whole table and are not bound, so they count as skipped."""
        hooks = self.renderer.hooks(node)
        texts = (*(without_layout(hook.sql) for hook in hooks.variants), *hooks.rules.values())
        skipped = (*hooks.skipped, *(Skipped(what="a hook", digest=repr_digest(text)) for text in texts))
        return replace(render_seed(node, definition.columns, self._dialect), skipped=skipped)

    def _retyped(self, node: DbtNode, definition: Definition) -> tuple[Skipped, ...]:
        """Contract types that change while the SQL does not. dbt then either fails or converts the column."""
        contract = definition.contract
        if contract is None:
            return ()
        differs = self._sides.differs
        types = {column: type_name(column.type, self._dialect) for column in contract.columns}
        retyped = [c for c, name in types.items() if differs(f"type of {definition.id} {c.name}", name)]
        if differs(f"text of {definition.id}", node.text):
            return ()
        return tuple(
            Skipped(
                what=f"the contract's type for {code(column.name)}",
                digest=repr_digest(column.name, types[column]),
                file=contract.file,
                line=column.line,
                remedy="Check that the model gives that type.",
            )
            for column in retyped
        )

    def _checks(self, node: DbtNode) -> list[Item]:
        """Its generic tests, the settings that name its columns, and the unit tests that give it rows."""
        if node.relation is None:
            return []
        checks = [*self._generic.of(node), *setting_checks(node, self._named, self.locations)]
        checks += (check for tests in self.unit_tests for check in tests.checks(node))
        if not checks:
            return []
        shared = replace(self.definition(node, "test", ""), subject=self._graph.spelled(node.relation))
        return [self._check_item(check, shared) for check in checks]

    def _check_item(self, check: ColumnCheck, shared: Definition) -> Item:
        unique_id = check.subject.unique_id
        assert shared.subject
        relations: tuple[str, ...] = (shared.subject,)
        usage = None
        if check.other or check.template:
            keys = [*filter(None, [check.other]), *literals(check.template or "").keys]
            relations = tuple(dict.fromkeys((*relations, *self.relations(keys))))
            usage = check.template and self._project.symbols.usage(check.template).digest
        arguments = repr_digest(check.reads, check.names, check.guesses, check.other, check.template)
        has_other = bool(check.other and self._graph.find(check.other))
        fingerprint = repr_digest(arguments, check.other_reads, usage, relations, has_other)
        definition = replace(
            shared,
            id=f"{shared.id.removesuffix(unique_id)}test.{unique_id}.{check.name}.{check.column}.{arguments[:8]}",
            name=check.name,
            file=check.file,
            line=check.line,
            fingerprint=fingerprint,
            depends_on=relations,
            subject_column=check.column and self._column(check.column),
            tested_key=tuple(map(self._column, check.unique_columns)),
        )
        run = partial(self.renderer.run, check.subject, check.template or "")
        return Item(definition, CheckRenderer(check, self._graph, run))

    def _documented(self, node: DbtNode) -> tuple[DeclaredColumn, ...]:
        return tuple(
            DeclaredColumn(
                self._column(str(column["name"]), column.get("quote") is True),
                str(column["data_type"]) if column.get("data_type") else None,
                column.line,
            )
            for column in node.columns
            # BigQuery's nested fields are documented beside the column that holds them.
            if "." not in str(column["name"]) or column.get("quote") is True
        )

    def _spell_column(self, written: str, quoted: bool = False) -> str:
        parts = split_name(written)
        text, in_quotes = parts[0] if len(parts) == 1 else (written, False)
        return column_name(text, quoted or in_quotes, self._dialect)

    def _owners(self, node: DbtNode) -> tuple[str, ...]:
        group = self._project.groups.get(node.group, Entry())
        return people(node.meta.get("owner") or node.meta.get("owners") or group.get("owner"))


def people(written: object) -> tuple[str, ...]:
    names = [
        next((owner[key] for key in ("name", "github", "slack", "email") if owner.get(key)), None)
        if isinstance(owner, dict)
        else owner
        for owner in listed(written)
    ]
    return tuple(handle(str(name)) for written_name in names for name in listed(written_name))
