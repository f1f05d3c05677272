"""Turns the resources of a tree's dbt projects into definitions, exposures and problems."""

from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import chain

from msgspec.structs import replace

from callisto_dagster.model.code import (
    ColumnsOf,
    Contract,
    DeclaredColumn,
    Definition,
    Exposure,
    Kind,
    Rendering,
    Skipped,
    Unreadable,
)
from callisto_dagster.model.code_spans import code
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.spelling import column_name, split_name, table_part
from callisto_dagster.readers.dbt.build_rules import type_name
from callisto_dagster.readers.dbt.checks.generic_tests import ColumnCheck, GenericTests
from callisto_dagster.readers.dbt.checks.named_columns import NamedColumns, setting_checks
from callisto_dagster.readers.dbt.checks.queries import CheckRenderer
from callisto_dagster.readers.dbt.checks.unit_tests import UnitTests
from callisto_dagster.readers.dbt.project.graph import ProjectNodes, RefGraph
from callisto_dagster.readers.dbt.project.locations import SettingLocations, is_enabled
from callisto_dagster.readers.dbt.project.manifest import Manifests
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.package import DEPENDENCY_FILES, PROJECT_FILE
from callisto_dagster.readers.dbt.project.sides import SideValues
from callisto_dagster.readers.dbt.seed import render_seed, seed_columns
from callisto_dagster.readers.dbt.semantic.items import SemanticItems, metrics_in
from callisto_dagster.readers.dbt.semantic.layer import SemanticLayer
from callisto_dagster.readers.dbt.semantic.records import YamlPlace
from callisto_dagster.readers.dbt.settings.file_settings import skipped_in_file
from callisto_dagster.readers.dbt.settings.incremental import IncrementalRules
from callisto_dagster.readers.dbt.settings.node_settings import changed_placement, skipped_settings
from callisto_dagster.readers.dbt.settings.tags import data_tags
from callisto_dagster.readers.dbt.templates.render import Renderer
from callisto_dagster.readers.dbt.templates.usage import keys_in, literals
from callisto_dagster.readers.dbt.validation.duplicates import duplicates
from callisto_dagster.readers.dbt.validation.properties import malformed, refused_docs
from callisto_dagster.readers.dbt.validation.rules import ProjectRules, Violation
from callisto_dagster.readers.owners import handle
from callisto_dagster.readers.part import Item, Part, prerendered, refused
from callisto_dagster.readers.sandbox.messages import UNKNOWN_DATABASE
from callisto_dagster.readers.sql_text import dotted_names, used_names, without_layout
from callisto_dagster.readers.yaml_file import Entry, entry, listed

_SETTINGS_FILES = (PROJECT_FILE, *DEPENDENCY_FILES, "vars.yml", ".dbtignore")
_KINDS: dict[str, Kind] = {"seed": "seed", "source": "source", "test": "test"}  # the others are models


def define(resources: ProjectNodes, manifests: Manifests, sides: SideValues) -> Iterator[Part]:
    names = Counter(project.name for project in resources)
    for project in resources:
        id_prefix = project.root.root if names[project.name] > 1 else ""
        yield _PartBuilder(RefGraph(project, resources), manifests, sides, id_prefix).part()


class _PartBuilder:
    def __init__(self, graph: RefGraph, manifests: Manifests, sides: SideValues, id_prefix: str) -> None:
        self._graph = graph
        self._project = project = graph.project
        self._nodes = graph.nodes
        self._sides = sides
        self._id_prefix = id_prefix
        self._renderer = Renderer(project, graph.nodes, manifests, sides)
        self._dialect = project.dialect
        self._locations = SettingLocations(project)
        self._incremental = IncrementalRules(graph)
        self._named = NamedColumns(graph, self._incremental, self._locations)
        self._unit_tests = [UnitTests(graph, package) for package in project.packages.values()]
        self._spelled = cache(lambda name: name.spelled(project.dialect))
        self._column = cache(self._spell_column)
        # The fields that a node shares with its tests.
        self._shared: dict[DbtNode, Definition] = {}

    def part(self) -> Part:
        part = Part(items=[*self._operations(), *self._materializations()], exposures=list(self._exposures()))
        semantic = SemanticLayer(self._graph)
        part.items += SemanticItems(semantic, self._entry_definition).items()
        part.skipped = lambda path: (
            *skipped_in_file(self._project, self._nodes, self._locations, path),
            *(piece for piece in semantic.skipped if piece.file == path),
        )
        generic = GenericTests(self._project)
        tests = [check for node in self._nodes if node.relation for check in generic.of(node)]
        violations = self._new_violations(tests)
        by_node = {violation.node: violation for violation in reversed(violations)}
        for node in self._nodes:
            item = self._item(node)
            part.items.append(self._refused(item, by_node[node]) if node in by_node else item)
        part.items += map(self._check_item, chain(tests, self._other_checks()))
        for one in (one for one in violations if one.node is None):
            id, line = self._violation_id(one), one.why.line or 1
            part.items.append(refused(id, one.name, one.why, self._dialect, line))
        for package, unit_tests in zip(self._project.packages.values(), self._unit_tests, strict=True):
            if not package.label:
                part.problems += package.problems
                part.files |= {*package.macro_files, *package.property_files, *unit_tests.fixtures.values()}
                part.files |= {package.root + name for name in _SETTINGS_FILES}
        part.files |= {node.file for node in self._nodes}
        return part

    def _other_checks(self) -> Iterator[ColumnCheck]:
        for node in self._nodes:
            if node.relation:
                yield from setting_checks(node, self._named, self._locations)
        others = chain.from_iterable(tests.checks() for tests in self._unit_tests)
        own = set(self._nodes)
        yield from (check for check in others if check.subject in own)

    def _new_violations(self, tests: list[ColumnCheck]) -> list[Violation]:
        """The violations that only the head has. The base evidently runs, so one there is our mistake."""
        rules = ProjectRules(self._graph, self._locations)
        found = chain(
            duplicates(self._graph),
            malformed(self._graph),
            refused_docs(self._graph),
            rules.of_nodes(),
            rules.of_readers(),
            rules.of_tests(tests),
            *(unit.violations() for unit in self._unit_tests),
        )
        return [one for one in found if self._sides.is_new(self._violation_id(one))]

    def _violation_id(self, violation: Violation) -> str:
        digest = repr_digest(violation.name, violation.why.reason)
        return f"{self._id_prefix}refusal.{self._project.name}.{digest}"

    def _refused(self, item: Item, violation: Violation) -> Item:
        """Marks the item as broken. Edges within a cycle are dropped, so that each of its models fails."""
        cycle = {self._spelled(node.relation) for node in violation.cycle if node.relation}
        definition = replace(
            item.definition,
            fingerprint=repr_digest(item.definition.fingerprint, violation.why.reason),
            depends_on=tuple(name for name in item.definition.depends_on if name not in cycle),
        )
        return Item(definition, prerendered(Rendering(broken=violation.why)))

    def _definition(self, node: DbtNode, kind: Kind, fingerprint: str) -> Definition:
        """The fields that every kind of definition fills in the same way."""
        project, target = self._project, self._project.target.values
        quoted = project.scope.quoted
        # Two root projects can install one package, and each builds its models.
        installer = "" if node.package is project.root else f"{project.name}/"
        database = None if target["database"] == UNKNOWN_DATABASE else target["database"]
        return Definition(
            id=self._id_prefix + installer + node.unique_id,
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
            depends_on=self._relations(node.keys),
            owners=self._owners(node),
        )

    def _entry_definition(self, kind: str, name: str, place: YamlPlace) -> Definition:
        """For something that only YAML defines."""
        node = DbtNode(
            kind, place.package, name, place.path, [place.package.name, name], line=place.entry.line
        )
        node.properties, node.config = place.entry, entry(place.entry.get("config"))
        return self._definition(node, "consumer", "")

    def _item(self, node: DbtNode) -> Item:
        columns = seed_columns(node, self._dialect) if node.kind == "seed" else self._documented(node)
        content = node.package.tree.files[node.path] if node.kind == "seed" else None
        incremental = self._incremental.of(node, self._column)
        contract = None
        if node.has_contract:
            contract = Contract(node.package.label + (node.properties_path or node.path), columns)
        constraints = node.has_constraints and [
            h.get("constraints") for h in (node.properties, *node.columns)
        ]
        promised = contract and [column.name for column in columns]
        fingerprint = repr_digest(
            self._renderer.fingerprint(node), content, incremental, promised, constraints
        )
        target = self._spelled(node.relation) if node.relation else None
        definition = self._definition(node, _KINDS.get(node.kind, "model"), fingerprint)
        self._shared[node] = replace(definition, kind="test", subject=target)
        definition = replace(
            definition,
            unique_id=node.unique_id,
            target=target,
            materialization=node.materialization,
            incremental=incremental,
            columns=columns,
            contract=contract,
            tags=data_tags(node, self._column),
            grants=frozenset(
                (privilege.lower(), str(grantee).lower())
                for privilege, grantees in node.config.get("grants", {}).items()
                for grantee in grantees
            ),
            skipped=(
                *skipped_settings(node, target, self._locations),
                *self._retyped(node, definition, contract),
                *changed_placement(self._project, node, definition.id, self._sides, self._locations),
            ),
        )
        if node.kind == "source":
            return Item(definition, prerendered(Rendering()))
        if node.kind == "seed":
            return Item(definition, partial(self._render_seed, node, definition))
        if node.kind == "test":
            definition = replace(definition, subject=next(iter(definition.depends_on), None))
        self._sides.note(definition.id, fingerprint)
        templates = (node.text, *node.hooks)
        used = (f"{used_names(text)} {self._project.symbols.usage(text).used_names}" for text in templates)
        return Item(
            definition, partial(self._render, node, definition), " ".join([dotted_names(node.text), *used])
        )

    def _render(self, node: DbtNode, definition: Definition, columns_of: ColumnsOf) -> Rendering:
        rendering = self._renderer.render(node, definition, columns_of)
        if not rendering.variants:
            return rendering
        return replace(rendering, variants=(*rendering.variants, *self._named.variants(node)))

    def _render_seed(self, node: DbtNode, definition: Definition, _: ColumnsOf) -> Rendering:
        """Renders a seed. Its hooks may load the whole table and are not bound, so they count as skipped."""
        hooks = self._renderer.hooks(node)
        texts = (*(without_layout(hook.sql) for hook in hooks.variants), *hooks.rules.values())
        skipped = (*hooks.skipped, *(Skipped(what="a hook", digest=repr_digest(text)) for text in texts))
        return replace(render_seed(node, definition.columns, self._dialect), skipped=skipped)

    def _retyped(
        self, node: DbtNode, definition: Definition, contract: Contract | None
    ) -> tuple[Skipped, ...]:
        """Contract types that change while the SQL does not. dbt then either fails or converts the column."""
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

    def _check_item(self, check: ColumnCheck) -> Item:
        shared, unique_id = self._shared[check.subject], check.subject.unique_id
        assert shared.subject
        relations: tuple[str, ...] = (shared.subject,)
        usage = None
        if check.other or check.template:
            keys = [check.other or "", *literals(check.template or "").keys]
            relations = tuple(dict.fromkeys((*relations, *self._relations(keys))))
            usage = check.template and self._project.symbols.usage(check.template).digest
        arguments = repr_digest(check.reads, check.names, check.guesses, check.other, check.template)
        fingerprint = repr_digest(
            arguments, check.other_reads, usage, relations, check.other in self._project.relations
        )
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
        run = partial(self._renderer.run, check.subject, check.template or "", fingerprint)
        return Item(definition, CheckRenderer(check, self._project, run))

    def _operations(self) -> Iterator[Item]:
        root = self._project.root
        for name in ("on-run-start", "on-run-end"):
            if text := ";\n".join(map(str, listed(root.settings.get(name)))):
                node = DbtNode(
                    "operation", root, name, root.root + PROJECT_FILE, [root.name, name], text=text
                )
                definition = self._definition(node, "script", self._renderer.fingerprint(node))
                self._sides.note(definition.id, definition.fingerprint)
                yield Item(definition, partial(self._renderer.render, node, definition))

    def _materializations(self) -> Iterator[Item]:
        """The custom materializations in use. They cannot be rendered, so an edit to one is unread."""
        root, used = self._project.root, {node.materialization for node in self._nodes}
        for path, macros in root.macros_by_file.items():
            for name in sorted(filter(None, used)):
                if text := macros.get(f"materialization__{name}"):
                    node = DbtNode("materialization", root, name, path, [root.name, name])
                    fingerprint = repr_digest(text.split(), self._project.symbols.usage(text).digest)
                    reason = f"it is the materialization `{name}`, which only dbt can run"
                    why = Unreadable(path, reason, "Check the models that use it by hand.")
                    definition = self._definition(node, "script", fingerprint)
                    yield Item(definition, prerendered(Rendering(unreadable=why)))

    def _exposures(self) -> Iterator[Exposure]:
        for package, path, found in self._project.properties("exposures"):
            if is_enabled(self._project, package, "exposures", path, found):
                yield Exposure(
                    id=f"exposure.{package.name}.{found['name']}",
                    name=str(found["name"]),
                    kind=str(found.get("type") or "dashboard"),
                    file=package.label + path,
                    depends_on=(
                        *self._relations(keys_in(found.get("depends_on"))),
                        *metrics_in(found.get("depends_on")),
                    ),
                    owners=_people(found.get("owner")),
                    url=str(found["url"]) if found.get("url") else None,
                )

    def _relations(self, keys: list[str]) -> tuple[str, ...]:
        """The relations for these keys. A deleted one keeps its base name, so its readers are still found."""
        project = self._project
        before = project.base.relations if project.base else {}
        names = [project.relations.get(key) or before.get(key) for key in keys]
        return tuple(dict.fromkeys(self._spelled(name) for name in names if name))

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
        return _people(node.meta.get("owner") or node.meta.get("owners") or group.get("owner"))


def _people(written: object) -> tuple[str, ...]:
    names = [
        next((owner[key] for key in ("name", "github", "slack", "email") if owner.get(key)), None)
        if isinstance(owner, dict)
        else owner
        for owner in listed(written)
    ]
    return tuple(handle(str(name)) for written_name in names for name in listed(written_name))
