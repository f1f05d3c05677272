"""Makes a definition of each view, explore, datagroup and dashboard."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial

from callisto_dagster.model.code import (
    ChosenDialect,
    Consumer,
    ConsumerSql,
    Definition,
    ReadOptions,
    Rendering,
    Skipped,
)
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.model.graph import ConsumerKind
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.dialects import DEFAULT, Dialects
from callisto_dagster.readers.lookml.dialect import choose_dialect
from callisto_dagster.readers.lookml.naming import ConsumerNaming, NamedConsumer
from callisto_dagster.readers.lookml.project.dashboards import (
    Dashboard,
    inherited,
    queries_of,
    selected,
)
from callisto_dagster.readers.lookml.project.files import LookmlFiles
from callisto_dagster.readers.lookml.project.parameters import (
    CALENDAR_SETTINGS,
    QUERY_SETTINGS,
    logic,
    settings_of,
    unknown_parameters,
)
from callisto_dagster.readers.lookml.project.scope import ModelScope
from callisto_dagster.readers.lookml.project.syntax import LookmlParameter
from callisto_dagster.readers.lookml.queries.consumers import datagroup_sql, explore_sql, view_sql
from callisto_dagster.readers.lookml.queries.tiles import DashboardWriter
from callisto_dagster.readers.lookml.reach import Reach
from callisto_dagster.readers.part import Item, Part, refused
from callisto_dagster.readers.yaml_file import listed

TOOL = "looker"


class LookmlSides:
    """Both sides are parsed together, since a view must have the same name and dialect on each."""

    def __init__(
        self, trees: Sequence[Tree], paths: Sequence[list[str]], options: ReadOptions, dialects: Dialects
    ) -> None:
        self.options, self._dialects = options, dialects
        self._files: list[LookmlFiles] = []
        for tree, own in zip(trees, paths, strict=True):
            self._files.append(LookmlFiles(tree, own, options.cache, self._files[0] if self._files else None))
        self.naming = ConsumerNaming([files.projects for files in self._files])
        self._chosen: dict[tuple[str, str], ChosenDialect] = {}

    def parsed(self, tree: Tree) -> Collection[str]:
        files = next(files for files in self._files if files.tree is tree)
        return [*files.blocks, *files.dashboards]

    def part(self, *, is_head: bool) -> Part:
        files = self._files[is_head]
        side = _Side(self, files, self.naming.consumers[is_head])
        malformed = (error.unreadable for error in files.errors.values() if error.is_malformed)
        return Part(
            items=[
                *side.items(),
                *(refused(f"lookml {why.file}", why.file, why, "snowflake") for why in malformed),
            ],
            problems=[error.unreadable for error in files.errors.values()],
            files={*files.blocks, *files.dashboards},
            skipped=side.skipped,
        )

    def connection(self, scope: ModelScope) -> str:
        return scope.project.with_constants(scope.root.text("connection"))

    def dialect(self, scope: ModelScope) -> ChosenDialect:
        """One dialect serves all models of a connection. A file in no model takes that of any model."""
        scopes = [one for files in self._files for one in files.projects.scopes]
        if not scope.model:
            scope = next(
                (one for one in scopes if one.model and one.project.name == scope.project.name), scope
            )
        name = self.connection(scope)
        if (key := (scope.project.name, name)) not in self._chosen:
            alike = (one for one in scopes if (one.project.name, self.connection(one)) == key)
            views = dict.fromkeys(block for one in alike for block in one.blocks if block.key == "view")
            connection = self.options.connections.get(name.lower())
            self._chosen[key] = choose_dialect(
                views, scope.root.file, connection, self.options, self._dialects
            )
        return self._chosen[key]


class _Side:
    def __init__(self, sides: LookmlSides, files: LookmlFiles, named: list[NamedConsumer]) -> None:
        self._sides, self._files, self._named = sides, files, named
        self._names = sides.naming.name_of
        self._reach = cache(lambda scope: Reach(scope, files.ids))
        self._dialect = cache(sides.dialect)
        self._covered = {part for one in named for part in one.found.parts}

    def items(self) -> Iterator[Item]:
        for one in self._named:
            kind, scope, place = one.found.block.key, one.scope, one.found.parts[0]
            if one.found.is_open and not one.found.missing and not _has_logic(one.found.block):
                continue
            write = partial(view_sql if kind == "view" else explore_sql, scope, one.found, self._names)
            reached = self._reach(scope).of([(kind, one.found.name)])
            consumer = self._consumer("lookml_view" if kind == "view" else "explore", scope)
            yield self._item(one.name, place, scope, consumer, reached, write)
        groups = {
            (block.value, block): scope
            for scope in self._files.projects.scopes
            for block in scope.datagroups()
        }
        for (name, block), scope in groups.items():
            if block.get("sql_trigger"):
                is_alone = sum(name == other for other, _ in groups) == 1
                label = f"datagroup {name}" if is_alone else f"datagroup {name} in {scope.model}"
                fingerprint, words = self._reach(scope).of([], block)
                reached = digest(fingerprint, logic(block)), words
                write = partial(datagroup_sql, scope, block, self._names)
                yield self._item(label, block, scope, self._consumer("datagroup", scope), reached, write)
        yield from self._dashboards()

    def _dashboards(self) -> Iterator[Item]:
        found = [one for dashboards in self._files.dashboards.values() for one in dashboards]
        known = {one.name: one for one in reversed(found)}
        extended = {str(name) for one in found for name in listed(one.values.get("extends"))}
        for one in found:
            is_abstract = one.values.get("extension") == "required" and one.name in extended
            if not (is_abstract or self._files.projects.leaves_out(one.file)):
                name = one.name if known[one.name] is one else f"{one.name} in {one.file.partition('.')[0]}"
                yield self._dashboard(name, inherited(one, known))

    def _dashboard(self, name: str, chain: list[Dashboard]) -> Item:
        writer, own = DashboardWriter(chain, self._files.projects), chain[-1]
        hashes, words = [self._files.ids[one.file] for one in chain], set[str]()
        explores = dict.fromkeys((writer.scope_of(query), str(query["explore"])) for query in writer.queries)
        for scope, explore in explores:
            keys = [("explore", explore)]
            # An imported explore may join any view that is refined here.
            if scope and scope.is_open:
                keys += [("view", view) for view in scope.names("view")]
            fingerprint, tables = self._reach(scope).of(keys) if scope else ("", set())
            hashes.append(fingerprint)
            words |= tables
        scope = next((scope for scope, _ in explores if scope), None)
        queries = (selected(query) for tile in writer.tiles for query in queries_of(tile.values))
        signatures = {",".join(sorted({one.lower() for one in names if "." in one})) for names in queries}
        titles = (own.name, own.values.get("title"), own.values.get("preferred_slug"))
        consumer = self._consumer(
            "dashboard", scope, tuple(map(str, filter(None, titles))), signatures - {""}
        )
        place = LookmlParameter("dashboard", own.file, own.values.line)
        return self._item(
            name, place, scope, consumer, (digest(*hashes), words), partial(writer.sql, self._names)
        )

    def _consumer(
        self,
        kind: ConsumerKind,
        scope: ModelScope | None,
        other_names: tuple[str, ...] = (),
        signatures: Collection[str] = (),
    ) -> Consumer:
        name = self._sides.connection(scope) if scope else ""
        connection = self._sides.options.connections.get(name.lower())
        namespace = connection.namespace if connection else None
        return Consumer(TOOL, kind, other_names, None, name or None, namespace, tuple(sorted(signatures)))

    def _item(
        self,
        name: str,
        place: LookmlParameter,
        scope: ModelScope | None,
        consumer: Consumer,
        reached: tuple[str, set[str]],
        write: Callable[[], ConsumerSql],
    ) -> Item:
        options, (fingerprint, words) = self._sides.options, reached
        connection = options.connections.get((consumer.connection or "").lower())
        dialect = self._dialect(scope) if scope else DEFAULT
        skipped: tuple[Skipped, ...] = ()
        if scope and consumer.kind == "explore":
            skipped = (
                Skipped(
                    what="the model's `connection`", digest=consumer.connection or "", file=scope.root.file
                ),
            )
        definition = Definition(
            id=f"{TOOL} dashboard {name}" if consumer.kind == "dashboard" else f"{TOOL} {name}",
            kind="consumer",
            name=name,
            file=place.file,
            line=place.line,
            fingerprint=digest(fingerprint, place.file),
            dialect=dialect.dialect,
            dialect_source=dialect.source,
            default_db=(connection and connection.database) or options.default_db,
            default_schema=(connection and connection.schema) or options.default_schema,
            consumer=consumer,
            skipped=skipped,
        )
        return Item(definition, lambda _: Rendering(consumer=write()), " ".join(words))

    def skipped(self, path: str) -> Iterator[Skipped]:
        file = self._files.blocks.get(path)
        if file is None:
            return
        yield from unknown_parameters(file)
        for block in (*file.all("view"), *file.all("explore")):
            if block not in self._covered and _has_logic(block):
                what = f"the {block.key} `{block.value}`, which is defined twice or which no model includes,"
                yield Skipped(what=what, digest=digest(logic(block)), line=block.line)
        # A model's settings apply to the explores that it imports too.
        if any(scope.is_open and scope.model and scope.root is file for scope in self._files.projects.scopes):
            given = settings_of(file, QUERY_SETTINGS | CALENDAR_SETTINGS)
            settings = digest(path, file.text("connection"), *given)
            yield Skipped(what="a setting of the model", digest=settings, only_if_lost=True)
        for include in file.all("include"):
            if include.value.startswith("//") and not include.value.endswith((".dashboard", ".lookml")):
                what = "an include from another project"
                yield Skipped(
                    what=what, digest=digest(path, include.value), line=include.line, only_if_lost=True
                )


def _has_logic(block: LookmlParameter) -> bool:
    return bool(block.children and logic(block))
