"""A tree's dbt projects as definitions, exposures and problems."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from callisto_dagster.model.code import (
    ColumnsOf,
    Contract,
    DeclaredColumn,
    Definition,
    Exposure,
    Incremental,
    Kind,
    Rendering,
    Unreadable,
    Variant,
)
from callisto_dagster.model.spelling import column_name, split_name, table_part
from callisto_dagster.repo.dbt.checks import Check, checks_of
from callisto_dagster.repo.dbt.link import Outlines
from callisto_dagster.repo.dbt.manifest import Manifests
from callisto_dagster.repo.dbt.node import Node
from callisto_dagster.repo.dbt.package import PROJECT_FILE
from callisto_dagster.repo.dbt.project import DEPENDENCY_FILES, DbtProject
from callisto_dagster.repo.dbt.render import Renderer
from callisto_dagster.repo.dbt.seed import render_seed, seed_columns
from callisto_dagster.repo.dbt.sides import Sides
from callisto_dagster.repo.dbt.usage import literals
from callisto_dagster.repo.owners import handle
from callisto_dagster.repo.part import Item, Part, digest, ready
from callisto_dagster.repo.sandbox.messages import UNKNOWN_DATABASE
from callisto_dagster.repo.sql_text import dotted_names
from callisto_dagster.repo.yaml_file import Entry, entries, entry, listed

_SETTINGS_FILES = (PROJECT_FILE, *DEPENDENCY_FILES, "vars.yml", ".dbtignore")
# These decide which rows a run keeps, beyond the SQL and the unique key.
_BATCH_SETTINGS = (
    "incremental_strategy", "incremental_predicates", "merge_update_columns", "merge_exclude_columns",
    "partitions", "begin", "lookback", "strategy", "hard_deletes", "invalidate_hard_deletes",
)  # fmt: skip
_MERGES_BY_DEFAULT = ("snowflake", "bigquery", "databricks")
_KINDS: dict[str, Kind] = {
    "model": "model",
    "snapshot": "model",
    "seed": "seed",
    "source": "source",
    "test": "test",
}


def define(outlines: Outlines, manifests: Manifests, sides: Sides) -> list[Part]:
    names = Counter(project.name for project in outlines)
    return [
        _Definer(
            project, nodes, manifests, sides, project.root.root if names[project.name] > 1 else ""
        ).part()
        for project, nodes in outlines.items()
    ]


class _Definer:
    def __init__(
        self, project: DbtProject, nodes: list[Node], manifests: Manifests, sides: Sides, id_prefix: str
    ) -> None:
        self._project = project
        self._nodes = nodes
        self._sides = sides
        self._id_prefix = id_prefix
        self._renderer = Renderer(project, nodes, manifests, sides)
        self._dialect = project.dialect
        packages = project.packages.values()
        self._groups = {
            str(group["name"]): group for package in packages for _, _, group in package.properties("groups")
        }

    def part(self) -> Part:
        part = Part(items=[*self._operations(), *self._materializations()], exposures=list(self._exposures()))
        for node in self._nodes:
            part.items.append(self._item(node))
            part.items += [self._check_item(check) for check in checks_of(self._project, node)]
        for package in self._project.packages.values():
            if not package.label:
                part.problems += package.problems
                part.files |= {*package.macro_files, *package.property_files}
                part.files |= {package.root + name for name in _SETTINGS_FILES}
        part.files |= {node.file for node in self._nodes}
        return part

    def _definition(self, node: Node, id: str, kind: Kind, fingerprint: str, keys: list[str]) -> Definition:
        """The fields that every kind of definition fills in the same way."""
        project, target = self._project, self._project.target.values
        quoted = project.scope.quoted
        # Two root projects can install one package, and each builds its models.
        installer = "" if node.package is project.root else f"{project.name}/"
        database = None if target["database"] == UNKNOWN_DATABASE else target["database"]
        return Definition(
            id=self._id_prefix + installer + id,
            kind=kind,
            name=node.name,
            file=node.file,
            line=node.line,
            fingerprint=fingerprint,
            dialect=self._dialect,
            default_db=database and table_part(database, quoted[0], self._dialect),
            default_schema=table_part(target["schema"], quoted[1], self._dialect),
            depends_on=self._relations(keys),
            owners=self._owners(node),
        )

    def _item(self, node: Node) -> Item:
        columns = seed_columns(node, self._dialect) if node.kind == "seed" else self._documented(node)
        content = node.package.tree.files[node.path] if node.kind == "seed" else None
        fingerprint = digest(self._renderer.fingerprint(node), content)
        is_enforced = node.kind == "model" and entry(node.config.get("contract")).get("enforced") is True
        definition = replace(
            self._definition(node, node.unique_id, _KINDS[node.kind], fingerprint, node.keys),
            unique_id=node.unique_id,
            target=node.relation and node.relation.spelled(self._dialect),
            materialization=node.materialization,
            incremental=self._incremental(node),
            columns=columns,
            contract=Contract(node.package.label + (node.properties_path or node.path), columns)
            if is_enforced
            else None,
        )
        if node.kind == "source":
            return Item(definition, ready(Rendering()))
        if node.kind == "seed":
            return Item(definition, lambda _: render_seed(node, columns))
        if node.kind == "test":
            definition = replace(definition, subject=next(iter(definition.depends_on), None))
        self._sides.note(definition.id, fingerprint)
        return Item(definition, partial(self._renderer.render, node, definition), dotted_names(node.text))

    def _check_item(self, check: Check) -> Item:
        subject = check.subject
        assert subject.relation
        relation = subject.relation.spelled(self._dialect)
        keys = [*check.keys, *literals(check.template or "").keys]
        usage = check.template and self._project.symbols.usage(check.template).digest
        fingerprint = digest(check.queries, check.template, usage, relation, self._relations(keys))
        arguments = digest(check.keys, check.template, check.reads)[:8]
        id = f"test.{subject.unique_id}.{check.name}.{check.column}.{arguments}"
        definition = replace(
            self._definition(subject, id, "test", fingerprint, keys),
            name=check.name,
            file=check.file,
            line=check.line,
            depends_on=tuple(dict.fromkeys((relation, *self._relations(keys)))),
            subject=relation,
            subject_column=check.column and self._column(check.column),
        )

        def render(columns_of: ColumnsOf) -> Rendering:
            sql = ";\n".join(check.queries)
            if check.template:
                reply = self._renderer.run(subject, check.template, fingerprint, columns_of)
                sql = sql if reply.failure or reply.opaque else reply.text
            return Rendering((Variant("full", sql, (check.line,)),))

        return Item(definition, render)

    def _operations(self) -> Iterator[Item]:
        root = self._project.root
        for name in ("on-run-start", "on-run-end"):
            if text := ";\n".join(map(str, listed(root.settings.get(name)))):
                node = Node(
                    kind="operation",
                    package=root,
                    name=name,
                    path=root.root + PROJECT_FILE,
                    fqn=[root.name, name],
                    text=text,
                )
                definition = self._definition(
                    node, node.unique_id, "script", self._renderer.fingerprint(node), []
                )
                self._sides.note(definition.id, definition.fingerprint)
                yield Item(definition, partial(self._renderer.render, node, definition))

    def _materializations(self) -> Iterator[Item]:
        """A project's own way to build models is code that we cannot follow, should it change."""
        root, used = self._project.root, {node.materialization for node in self._nodes}
        for path, macros in root.macros_by_file.items():
            for name in sorted(filter(None, used)):
                if text := macros.get(f"materialization__{name}"):
                    node = Node(
                        kind="materialization", package=root, name=name, path=path, fqn=[root.name, name]
                    )
                    fingerprint = digest(text.split(), self._project.symbols.usage(text).digest)
                    reason = f"it is the materialization `{name}`, which only dbt can run"
                    rendering = Rendering(
                        unreadable=Unreadable(path, reason, "Check the models that use it by hand.")
                    )
                    yield Item(
                        self._definition(node, node.unique_id, "script", fingerprint, []), ready(rendering)
                    )

    def _exposures(self) -> Iterator[Exposure]:
        for package in self._project.packages.values():
            for path, _, found in package.properties("exposures"):
                if entry(found.get("config")).get("enabled") is not False:
                    yield Exposure(
                        id=f"exposure.{package.name}.{found['name']}",
                        name=str(found["name"]),
                        kind=str(found.get("type") or "dashboard"),
                        file=package.label + path,
                        depends_on=self._relations(
                            literals(" ".join(map(str, listed(found.get("depends_on"))))).keys
                        ),
                        owners=_people(found.get("owner")),
                        url=str(found["url"]) if found.get("url") else None,
                    )

    def _relations(self, keys: list[str]) -> tuple[str, ...]:
        """A ref to what the change deletes keeps its edge, so that its reader is found."""
        project = self._project
        before = project.earlier.relations if project.earlier else {}
        names = [project.relations.get(key) or before.get(key) for key in keys]
        return tuple(dict.fromkeys(name.spelled(self._dialect) for name in names if name))

    def _documented(self, node: Node) -> tuple[DeclaredColumn, ...]:
        return tuple(
            DeclaredColumn(
                self._column(str(column["name"]), column.get("quote") is True),
                str(column["data_type"]) if column.get("data_type") else None,
                column.line,
            )
            for column in entries(node.properties.get("columns"))
            # BigQuery's nested fields are documented beside the column that holds them.
            if "." not in str(column["name"]) or column.get("quote") is True
        )

    def _column(self, written: str, quoted: bool = False) -> str:
        parts = split_name(written)
        text, in_quotes = parts[0] if len(parts) == 1 else (written, False)
        return column_name(text, quoted or in_quotes, self._dialect)

    def _incremental(self, node: Node) -> Incremental | None:
        if node.materialization not in ("incremental", "snapshot"):
            return None
        keys = [part.strip() for key in listed(node.config.get("unique_key")) for part in str(key).split(",")]
        # A snapshot's table gains new columns and never loses one.
        policy = (
            "append_new_columns"
            if node.kind == "snapshot"
            else node.config.get("on_schema_change") or "ignore"
        )
        settings = {key: node.config[key] for key in _BATCH_SETTINGS if node.config.get(key)}
        if settings.get("incremental_strategy") == "merge" and self._dialect in _MERGES_BY_DEFAULT:
            del settings["incremental_strategy"]
        strategy = ", ".join(f"{key}={value}" for key, value in settings.items())
        return Incremental(tuple(map(self._column, filter(None, keys))), str(policy), strategy or None)

    def _owners(self, node: Node) -> tuple[str, ...]:
        group = self._groups.get(str(node.config.get("group") or node.properties.get("group")), Entry())
        return _people(node.meta.get("owner") or node.meta.get("owners") or group.get("owner"))


def _people(written: object) -> tuple[str, ...]:
    names = [
        next((owner[key] for key in ("name", "github", "slack", "email") if owner.get(key)), None)
        if isinstance(owner, dict)
        else owner
        for owner in listed(written)
    ]
    return tuple(handle(str(name)) for written_name in names for name in listed(written_name))
