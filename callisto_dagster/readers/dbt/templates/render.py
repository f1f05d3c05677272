"""A dbt node's SQL in each of its modes, or the reason why there is none."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial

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
from callisto_dagster.readers.dbt.project.graph import keys_of
from callisto_dagster.readers.dbt.project.manifest import Manifests
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.project.resources import PYTHON_MODEL
from callisto_dagster.readers.dbt.project.sides import SideValues
from callisto_dagster.readers.dbt.settings.incremental import snapshot_sql
from callisto_dagster.readers.dbt.templates.failures import failure_in
from callisto_dagster.readers.dbt.templates.hooks import rendered_hooks
from callisto_dagster.readers.dbt.templates.python_models import render_python
from callisto_dagster.readers.dbt.templates.queries import TableShapes, with_queries
from callisto_dagster.readers.dbt.templates.usage import template_logic
from callisto_dagster.readers.sandbox.dbt_objects import relation_sql
from callisto_dagster.readers.sandbox.messages import DbtJob, Failure, RenderResult
from callisto_dagster.readers.sandbox.opaque import opaque_function
from callisto_dagster.readers.scripts.python_code import python_logic
from callisto_dagster.sql import Relation

_MAX_COLUMN_ROUNDS = 20
_REBUILT_WHOLE = (None, "table", "view", "ephemeral", "snapshot", "materialized_view", "dynamic_table")


class Renderer:
    def __init__(
        self, project: DbtProject, nodes: list[DbtNode], manifests: Manifests, sides: SideValues
    ) -> None:
        self._project = project
        self._nodes = nodes
        self._manifests = manifests
        self._sides = sides
        self._scope_key = cache(self._register_scope)
        self._node_digest = cache(self._hash_node)

    def fingerprint(self, node: DbtNode) -> str:
        usage = self._project.symbols.usage
        inputs = [(self._inputs_digest(node, text), usage(text).digest) for text in (node.text, *node.hooks)]
        return repr_digest(node.text, node.failure, node.conditions, inputs)

    def _inputs_digest(self, node: DbtNode, text: str) -> str:
        """A hash of all that a template can see and call when it runs as this node, except variables."""
        usage = self._project.symbols.usage(text)
        return repr_digest(self._node_digest(node), usage.of_macros, usage.reads_graph and self._graph_digest)

    def _hash_node(self, node: DbtNode) -> str:
        relations = [self._project.relations.get(key) for key in node.keys]
        settings = self._project.settings_digest
        return repr_digest(node.as_model(), node.relation, node.enabled_by, relations, settings)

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
        identity: str,
        columns_of: ColumnsOf,
        *,
        incremental: bool = False,
        forced: Sequence[TemplateBranch] = (),
        sought: dict[str, list[str]] | None = None,
    ) -> RenderResult:
        """Renders a template as the node would, fetching the columns that it turns out to need."""
        project = self._project
        usage = project.symbols.usage(text)
        job = DbtJob(
            project=self._scope_key(usage.reads_graph),
            text=text,
            package=node.package.name,
            node=node.as_model(),
            this=node.relation,
            incremental=incremental,
            logic=repr_digest(template_logic(text), usage.of_macros)[:8],
            is_conditional=bool(node.enabled_by),
            forced={branch.key: branch.value for branch in forced},
        )
        tables, target = TableShapes.of(columns_of), project.target.values
        job.sought = sought or {}
        job.columns = {relation: tables.shape(relation) for relation in job.sought}
        for _ in range(_MAX_COLUMN_ROUNDS):
            reply = project.sandbox.run(
                job, identity, text, incremental, job.columns, job.results, job.sought, job.forced
            )
            if not (reply.wanted or reply.wanted_queries):
                return reply
            job.columns |= {relation: tables.shape(relation) for relation in reply.wanted}
            for sql in reply.wanted_queries:
                result = tables.result(sql, project.dialect, None, target["schema"])
                job.results[sql] = (
                    [one.name for one in result.columns] if result and not result.open else None
                )
        return RenderResult(
            failure=Failure("it keeps asking for the columns of more tables", "Simplify the template.")
        )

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
        run = partial(
            self.run, node, text, self._inputs_digest(node, text), columns_of, incremental=incremental
        )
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
            if failure := failure_in(self._project, node, reply, bool(forced)):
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
        if missing := failure_in(self._project, node, RenderResult(keys=node.keys)):
            return self._failed(node, missing)
        rendering = render_python(self._project, node)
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
            called = self._project.symbols.digest_of(f"{{{{ {untaken.code} }}}}")
            digest = repr_digest(untaken.code, called)
            yield TemplateBranch(untaken.key, untaken.value, untaken.settings, digest, untaken.can_force)

    def hooks(self, node: DbtNode, forced: tuple[TemplateBranch, ...] = ()) -> Rendering:
        replies = {text: self._run_own(node, text, lambda _: None, forced) for text in node.hooks}
        rendering = rendered_hooks(self._project, node, replies)
        return replace(rendering, branches=tuple(self._branches(list(replies.values()))))

    def _failed(self, node: DbtNode, failure: Failure) -> Rendering:
        found = Unreadable(node.file, failure.reason, failure.remedy, failure.line)
        project, is_python = self._project, node.path.endswith(".py")
        logic = repr_digest(
            python_logic(node.text) if is_python else template_logic(node.text),
            [project.symbols.usage(text).digest for text in (node.text, *node.hooks)],
            [project.relations.get(key) for key in node.keys],
            {key: value for key, value in node.config.items() if key not in ("tags", "group", "access")},
            project.symbols.usage(node.text).reads_graph and self._graph_digest,
            project.settings_digest,
        )
        if failure.certain:
            return Rendering(broken=found, logic=logic)
        return Rendering(unreadable=found, logic=logic)

    def _finished(self, node: DbtNode, sql: str) -> str:
        return snapshot_sql(sql, node.config) if node.kind == "snapshot" else sql

    def _register_scope(self, with_graph: bool) -> str:
        project, graph = self._project, self._graph if with_graph else b""
        return project.sandbox.register(replace(project.scope, relations=project.relations, graph=graph))

    @cached_property
    def _graph(self) -> bytes:
        ids = {
            key: node.unique_id for node in self._nodes for key in keys_of(node, [None, node.package.name])
        }
        graph: dict[str, dict[str, object]] = {"nodes": {}, "sources": {}, "exposures": {}, "metrics": {}}
        for node in self._nodes:
            parents = {"depends_on": {"nodes": [ids[key] for key in node.keys if key in ids], "macros": []}}
            graph["sources" if node.kind == "source" else "nodes"][node.unique_id] = node.as_model() | parents
        return msgspec.msgpack.encode(graph)

    @cached_property
    def _graph_digest(self) -> str:
        return repr_digest(self._graph)

    @cached_property
    def _relation_sql(self) -> dict[str, str]:
        dialect = self._project.dialect
        return {node.unique_id: relation_sql(node.relation, dialect) for node in self._nodes if node.relation}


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
