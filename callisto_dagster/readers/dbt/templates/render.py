"""A dbt node's SQL in each of its modes, or the reason why there is none."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial

import msgspec
from msgspec.structs import replace

from callisto_dagster.model.code import (
    ColumnsOf,
    Definition,
    Mode,
    Rendering,
    TemplateBranch,
    Unreadable,
    Variant,
)
from callisto_dagster.model.fetched import PLACEHOLDER
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.changes.selection import NodeSelection
from callisto_dagster.readers.dbt.project.manifest import Manifests
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.sides import SideValues
from callisto_dagster.readers.dbt.resources.configure import PYTHON_MODEL
from callisto_dagster.readers.dbt.settings.incremental import snapshot_sql
from callisto_dagster.readers.dbt.templates.failures import failure_in
from callisto_dagster.readers.dbt.templates.hooks import rendered_hooks, run_together
from callisto_dagster.readers.dbt.templates.python_models import render_python
from callisto_dagster.readers.dbt.templates.queries import TableShapes, with_queries
from callisto_dagster.readers.dbt.templates.usage import template_logic
from callisto_dagster.readers.sandbox.dbt_objects import relation_sql
from callisto_dagster.readers.sandbox.messages import DbtJob, Failure, Name, RenderResult, opaque_function
from callisto_dagster.readers.scripts.python_code import python_logic
from callisto_dagster.sql import Relation

_MAX_COLUMN_ROUNDS = 20
_REBUILT_WHOLE = (None, "table", "view", "ephemeral", "snapshot", "materialized_view", "dynamic_table")


class Renderer:
    def __init__(self, selection: NodeSelection, manifests: Manifests, sides: SideValues) -> None:
        self._selection = selection
        self._graph = selection.graph
        self._project = selection.graph.project
        self._manifests = manifests
        self._sides = sides
        self._model = cache(DbtNode.as_model)
        self.hooks = cache(self._hooks)
        # The replies that depend on no table's columns, and so serve both sides.
        self._plain: dict[tuple[DbtNode, str, bool], RenderResult] = {}
        # The tables whose columns a template asked for. It most likely does so in a forced branch too.
        self._asked: dict[tuple[DbtNode, str, bool], list[str]] = {}
        self._scope_key = cache(self._register_scope)
        self._graph_digest = cache(self._hash_graph)

    def fingerprint(self, node: DbtNode) -> str:
        own = self._model(node), node.relation, node.enabled_by, node.failure, node.conditions
        return repr_digest(node.text, own, self._surroundings(node))

    def _surroundings(self, node: DbtNode) -> list[object]:
        """All that the node's templates can see and call, other than the node itself."""
        usages = [self._project.symbols.usage(text) for text in (node.text, *node.hooks)]
        return [
            [(one.digest, one.reads_graph and self._graph_digest(one.unread_fields)) for one in usages],
            [self._graph.relation(key) for key in self._graph.inputs(node)],
            self._project.settings_digest,
        ]

    def render(self, node: DbtNode, definition: Definition, columns_of: ColumnsOf) -> Rendering:
        rendering = self._from_template(node, definition, columns_of)
        has_fetched = any(PLACEHOLDER.search(variant.sql) for variant in rendering.variants)
        if not (rendering.unreadable or rendering.opaque or has_fetched) or node.path.endswith(".py"):
            return rendering
        id, sides = definition.id, self._sides
        # A manifest has the head's SQL only. An edited model uses it only at the head, and only if
        # unreadable: a placeholder for a macro on one side and its real SQL on the other would look like a
        # change.
        if not sides.is_edited(id) or (rendering.unreadable and sides.is_latest(id, definition.fingerprint)):
            sql = self._manifests.compiled(node.unique_id, node.text, self._relation_sql)
            if sql is not None and (rendering.unreadable or rendering.opaque):
                return Rendering(
                    (Variant("full", self._finished(node, sql), (node.line,)),), from_manifest=True
                )
            if sql is not None:  # it has the real names of the columns that placeholders stand for
                return replace(rendering, variants=(*rendering.variants, Variant("check", sql, (node.line,))))
        return rendering

    def run(
        self,
        node: DbtNode,
        text: str,
        columns_of: ColumnsOf,
        *,
        incremental: bool = False,
        forced: Sequence[TemplateBranch] = (),
        sought: dict[str, list[str]] | None = None,
    ) -> RenderResult:
        """Renders a template as the node would, fetching the relations and columns that it needs."""
        if not forced and (node, text, incremental) in self._plain:
            return self._plain[node, text, incremental]
        project = self._project
        usage = project.symbols.usage(text)
        job = DbtJob(
            project=self._scope_key(usage.unread_fields if usage.reads_graph else None),
            text=text,
            package=node.package.name,
            node=self._model(node),
            this=node.relation,
            relations=self._relations(node.keys if text is node.text else (), ()),
            incremental=incremental,
            is_conditional=bool(node.enabled_by),
            forced={branch.key: branch.value for branch in forced},
        )
        tables, target = TableShapes.of(columns_of), project.target.values
        job.sought = sought or {}
        asked = self._asked.setdefault((node, text, incremental), [])
        job.columns = {
            relation: tables.shape(relation) for relation in (*job.sought, *(asked if forced else ()))
        }
        for _ in range(_MAX_COLUMN_ROUNDS):
            reply = project.sandbox.run(job)
            relations = self._relations(reply.keys, reply.patterns)
            if not relations.keys() <= job.relations.keys():
                job.relations = relations | job.relations
                continue
            if not (reply.wanted or reply.wanted_queries):
                if not all(branch.code for branch in reply.untaken):
                    logic = repr_digest(template_logic(text), usage.of_macros)[:8]
                    reply = replace(reply, untaken=[replace(b, code=b.code or logic) for b in reply.untaken])
                if not (forced or job.columns or job.results):
                    self._plain[node, text, incremental] = reply
                return reply
            job.columns |= {relation: tables.shape(relation) for relation in reply.wanted}
            if not forced:
                asked[:] = job.columns
            for sql in reply.wanted_queries:
                result = tables.result(sql, project.dialect, None, target["schema"])
                job.results[sql] = (
                    [one.name for one in result.columns] if result and not result.open else None
                )
        return RenderResult(
            failure=Failure("it keeps asking for the columns of more tables", "Simplify the template.")
        )

    def _relations(self, keys: Iterable[str], patterns: Iterable[tuple[str, str, str]]) -> dict[str, Name]:
        wanted = [*(key for key, _ in self._graph.like(patterns)), *keys]
        return {key: name for key in wanted if (name := self._graph.relation(key))}

    def _run_own(
        self,
        node: DbtNode,
        text: str,
        columns_of: ColumnsOf,
        forced: Sequence[TemplateBranch],
        *,
        incremental: bool = False,
    ) -> RenderResult:
        """Renders the node's SQL or one of its hooks. Forcing a branch that it lacks changes nothing."""
        run = partial(self.run, node, text, columns_of, incremental=incremental)
        usual = run()
        keys = {branch.key for branch in usual.untaken}
        is_affected = any(
            usual.failure or one.key in keys or one.key.startswith("adapter ") for one in forced
        )
        return run(forced=forced, sought=usual.sought) if is_affected else usual

    def _from_template(
        self,
        node: DbtNode,
        definition: Definition,
        columns_of: ColumnsOf,
        forced: tuple[TemplateBranch, ...] = (),
    ) -> Rendering:
        if node.failure is PYTHON_MODEL:
            return self._from_python(node)
        if node.failure:
            return self._failed(node, node.failure)
        modes: list[Mode] = ["full"]
        usage = self._project.symbols.usage(node.text)
        if usage.is_incremental and node.materialization not in _REBUILT_WHOLE:
            modes.append("incremental")
        variants: list[Variant] = []
        replies: list[RenderResult] = []
        for mode in modes:
            known = _with_own_table(columns_of, definition, variants[0] if variants else None)
            reply = self._run_own(node, node.text, known, forced, incremental=mode != "full")
            if failure := failure_in(self._graph, node, reply, bool(forced)):
                # dbt disables a test whose model is gone, and a branch that raises an error builds nothing.
                is_disabled = node.kind == "test" and failure.certain and not failure.is_syntax
                builds_nothing = is_disabled or (forced and failure.is_raised)
                return Rendering() if builds_nothing else self._failed(node, failure)
            variants.append(with_queries(mode, replace(reply, text=self._finished(node, reply.text))))
            replies.append(reply)
        statements = dict.fromkeys(one for reply in replies for one in reply.statements)
        variants += [Variant("hook", one.sql, (one.line or 1,)) for one in statements]
        hooks = self.hooks(node, forced)
        branches = tuple(dict.fromkeys((*self._branches(replies), *hooks.branches)))
        defined = self._project.scope.variables.get(node.package.name, {})
        return Rendering(
            (*variants, *hooks.variants),
            opaque=tuple(dict.fromkeys(opaque_function(name) for reply in replies for name in reply.opaque)),
            skipped=hooks.skipped,
            rules={**_rules(node), **hooks.rules},
            settings={name: name in defined for reply in replies for name in reply.settings},
            branches=branches,
            force=partial(self._from_template, node, definition, columns_of) if branches else None,
        )

    def _from_python(self, node: DbtNode) -> Rendering:
        if missing := failure_in(self._graph, node, RenderResult(keys=node.keys)):
            return self._failed(node, missing)
        rendering = render_python(self._graph, node)
        if rendering is None or not rendering.variants:
            failed = self._failed(node, PYTHON_MODEL)
            return replace(failed, unreadable=rendering.unreadable) if rendering else failed
        hooks = self.hooks(node)
        return replace(
            rendering,
            variants=(*rendering.variants, *hooks.variants),
            skipped=(*rendering.skipped, *hooks.skipped),
            rules={**_rules(node), **hooks.rules},
        )

    def _branches(self, replies: list[RenderResult]) -> Iterator[TemplateBranch]:
        for untaken in (untaken for reply in replies for untaken in reply.untaken):
            called = self._project.symbols.usage(f"{{{{ {untaken.code} }}}}").digest
            digest = repr_digest(untaken.code, called)
            yield TemplateBranch(untaken.key, untaken.value, untaken.settings, digest, untaken.can_force)

    def _hooks(self, node: DbtNode, forced: tuple[TemplateBranch, ...] = ()) -> Rendering:
        run = partial(self._run_own, node, columns_of=lambda _: None, forced=forced)
        texts = list(dict.fromkeys(node.hooks))
        replies = (not forced and run_together(texts, run)) or {text: run(text) for text in texts}
        rendering = rendered_hooks(self._project, node, replies)
        return replace(rendering, branches=tuple(self._branches(list(replies.values()))))

    def _failed(self, node: DbtNode, failure: Failure) -> Rendering:
        found = Unreadable(node.file, failure.reason, failure.remedy, failure.line)
        logic = repr_digest(
            python_logic(node.text) if node.path.endswith(".py") else template_logic(node.text),
            self._surroundings(node),
            {key: value for key, value in node.config.items() if key not in ("tags", "group", "access")},
        )
        if failure.certain:
            return Rendering(broken=found, logic=logic)
        return Rendering(unreadable=found, logic=logic)

    def _finished(self, node: DbtNode, sql: str) -> str:
        return snapshot_sql(sql, node.config) if node.kind == "snapshot" else sql

    def _register_scope(self, unread_fields: frozenset[str] | None) -> str:
        """With None, the scope has no `graph`, which takes every node of the project to make."""
        project, graph = self._project, b""
        if unread_fields is not None:
            graph = self._encoded(self._graph.in_use(self._graph.resources.all()), unread_fields)
        return project.sandbox.register(replace(project.scope, graph=graph))

    def _hash_graph(self, unread_fields: frozenset[str]) -> str:
        """The nodes outside the selection are the same on both sides, so they are left out."""
        return repr_digest(self._encoded(self._selection.nodes, unread_fields))

    def _encoded(self, nodes: list[DbtNode], unread_fields: frozenset[str]) -> bytes:
        graph: dict[str, dict[str, object]] = {"nodes": {}, "sources": {}, "exposures": {}, "metrics": {}}
        for node in nodes:
            parents = [] if "depends_on" in unread_fields else self._graph.parents(self._graph.inputs(node))
            fields = node.as_model() | {
                "depends_on": {"nodes": [one.unique_id for one in parents], "macros": []}
            }
            section = graph["sources" if node.kind == "source" else "nodes"]
            given = {key: value for key, value in fields.items() if key not in unread_fields}
            given.setdefault("config", {"meta": fields["config"]["meta"]})
            section[node.unique_id] = given
        return msgspec.msgpack.encode(graph)

    def _relation_sql(self, unique_id: str) -> str | None:
        nodes = self._graph.in_use(self._graph.search.with_unique_id(unique_id))
        return next(
            (relation_sql(one.relation, self._project.dialect) for one in nodes if one.relation), None
        )


def _rules(node: DbtNode) -> dict[str, str]:
    found = {}
    if conditions := node.conditions or node.enabled_by:
        found["variables or the target now decide in another way whether and where it is built"] = conditions
    if days := node.config.get("partition_expiration_days"):
        found["its partitions expire at another age"] = repr_digest(
            str(days), node.config.get("partition_by")
        )
    return found


def _with_own_table(columns_of: ColumnsOf, definition: Definition, full: Variant | None) -> ColumnsOf:
    """In an incremental run, a model's own table has the columns of `full`."""
    tables = TableShapes.of(columns_of)
    others = TableShapes(lambda name: None if name == definition.target else tables.relation(name))

    def relation(name: str) -> Relation | None:
        if name != definition.target or full is None:
            return others.relation(name)
        return others.result(full.sql, definition.dialect, definition.default_db, definition.default_schema)

    return TableShapes(relation)
