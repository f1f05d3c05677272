"""A dbt node's SQL in each of its modes, or the reason why there is none."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import msgspec
from msgspec.structs import replace

from callisto_dagster.model.code import (
    ColumnsOf,
    Definition,
    Mode,
    Rendering,
    Skipped,
    TemplateBranch,
    Unreadable,
    Variant,
)
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.model.units import plural
from callisto_dagster.readers.dbt.project.link import keys_of
from callisto_dagster.readers.dbt.project.manifest import Manifests
from callisto_dagster.readers.dbt.project.node import DbtNode
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.project.sides import SideFingerprints
from callisto_dagster.readers.dbt.sql_shape import argument_counts, misplaced_macro, result_columns
from callisto_dagster.readers.dbt.templates.hooks import rendered_hooks
from callisto_dagster.readers.dbt.templates.snapshot import snapshot_sql
from callisto_dagster.readers.dbt.templates.undefined import newly_undefined
from callisto_dagster.readers.dbt.templates.usage import jinja_of, template_logic
from callisto_dagster.readers.sandbox.dbt_objects import relation_sql
from callisto_dagster.readers.sandbox.messages import DbtJob, Failure, RenderResult
from callisto_dagster.readers.sandbox.opaque import PROVIDE_PACKAGE, opaque_function
from callisto_dagster.readers.sandbox.templates import USE_MANIFEST
from callisto_dagster.readers.scripts.python_code import python_logic

_MAX_COLUMN_ROUNDS = 20
_REBUILT_WHOLE = (None, "table", "view", "ephemeral", "snapshot", "materialized_view", "dynamic_table")
_FETCHES = Failure("it queries the warehouse while it compiles (`dbt_utils.get_column_values`)", USE_MANIFEST)


class Renderer:
    def __init__(
        self, project: DbtProject, nodes: list[DbtNode], manifests: Manifests, sides: SideFingerprints
    ) -> None:
        self._project = project
        self._nodes = nodes
        self._manifests = manifests
        self._sides = sides
        self._keys: dict[bool, str] = {}

    def fingerprint(self, node: DbtNode) -> str:
        project = self._project
        usage = project.symbols.usage(node.text)
        return repr_digest(
            node.text,
            node.as_model(),
            node.relation,
            node.failure,
            node.switch,
            node.conditions,
            [project.relations.get(key) for key in node.keys],
            usage.digest,
            [project.symbols.usage(hook).digest for hook in node.hooks],
            usage.reads_graph and self._graph_digest,
            project.settings_digest,
        )

    def render(self, node: DbtNode, definition: Definition, columns_of: ColumnsOf) -> Rendering:
        rendering = self._from_template(node, definition, columns_of)
        if not (rendering.unreadable or rendering.opaque) or node.path.endswith(".py"):
            return rendering
        id, sides = definition.id, self._sides
        # A manifest is the head's. And an opaque macro against its real SQL would look like a change.
        if not sides.is_edited(id) or (rendering.unreadable and sides.is_latest(id, definition.fingerprint)):
            sql = self._manifests.compiled(node.unique_id, node.text, self._relation_sql)
            if sql is not None:
                return Rendering(
                    (Variant("full", self._finished(node, sql), (node.line,)),), from_manifest=True
                )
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
            logic=repr_digest(jinja_of(text).split(), usage.digest)[:8],
            is_switched=bool(node.switch),
            forced={branch.key: branch.value for branch in forced},
        )
        for _ in range(_MAX_COLUMN_ROUNDS):
            reply = project.sandbox.run(job, identity, text, incremental, job.columns, job.forced)
            if not reply.wanted:
                return reply
            for relation in reply.wanted:
                columns = columns_of(relation)
                job.columns[relation] = None if columns is None else list(columns)
        return RenderResult(
            failure=Failure("it keeps asking for the columns of more tables", "Simplify the template.")
        )

    def _from_template(
        self,
        node: DbtNode,
        definition: Definition,
        columns_of: ColumnsOf,
        forced: tuple[TemplateBranch, ...] = (),
    ) -> Rendering:
        if node.failure:
            return self._failed(node, node.failure)
        modes: list[Mode] = ["full"]
        usage = self._project.symbols.usage(node.text)
        if usage.is_incremental and node.materialization not in _REBUILT_WHOLE:
            modes.append("incremental")
        variants: list[Variant] = []
        replies: list[RenderResult] = []
        for mode in modes:
            known = (
                _without(columns_of, definition.target)
                if mode == "full"
                else self._own(columns_of, definition, variants[0])
            )
            reply = self.run(
                node, node.text, definition.fingerprint, known, incremental=mode != "full", forced=forced
            )
            failure = self._missing(node, reply) or (_FETCHES if reply.sampled and reply.failure else None)
            failure = failure or newly_undefined(self._project, reply) or reply.failure
            if failure := failure or self._misplaced(reply) or self._miscalled(reply):
                # dbt disables a test whose model is gone, and a branch that raises an error builds nothing.
                is_disabled = node.kind == "test" and failure.certain and not failure.is_syntax
                return (
                    Rendering()
                    if is_disabled or (forced and failure.is_raised)
                    else self._failed(node, failure)
                )
            variants.append(Variant(mode, self._finished(node, reply.text), tuple(reply.lines)))
            replies.append(reply)
        hooks = self.hooks(node, definition, forced)
        branches = tuple(dict.fromkeys((*self._branches(replies), *hooks.branches)))
        defined = self._project.scope.variables.get(node.package.name, {})
        rendering = Rendering(
            (*variants, *hooks.variants),
            opaque=tuple(dict.fromkeys(opaque_function(name) for reply in replies for name in reply.opaque)),
            skipped=hooks.skipped,
            rules={**_rules(node), **hooks.rules},
            settings={name: name in defined for reply in replies for name in reply.settings},
            branches=branches,
            force=partial(self._from_template, node, definition, columns_of) if branches else None,
        )
        if any(reply.sampled for reply in replies):
            # Made-up values do not take every branch that real ones would.
            what, logic = "a template that loops over values from the warehouse", template_logic(node.text)
            skipped = (*hooks.skipped, Skipped(what=what, digest=repr_digest(logic), remedy=USE_MANIFEST))
            sample = replace(rendering, skipped=skipped, branches=(), force=None)
            return replace(self._failed(node, _FETCHES), sample=sample)
        return rendering

    def _branches(self, replies: list[RenderResult]) -> Iterator[TemplateBranch]:
        for untaken in (untaken for reply in replies for untaken in reply.untaken):
            called = self._project.symbols.digest_of(f"{{{{ {untaken.code} }}}}")
            yield TemplateBranch(
                untaken.key,
                untaken.value,
                untaken.settings,
                repr_digest(untaken.code, called),
                untaken.can_force,
            )

    def hooks(
        self, node: DbtNode, definition: Definition, forced: tuple[TemplateBranch, ...] = ()
    ) -> Rendering:
        replies = {
            text: self.run(node, text, definition.fingerprint, lambda _: None, forced=forced)
            for text in node.hooks
        }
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
        return (
            Rendering(broken=found, logic=logic)
            if failure.certain
            else Rendering(unreadable=found, logic=logic)
        )

    def _own(self, columns_of: ColumnsOf, definition: Definition, full: Variant) -> ColumnsOf:
        """In an incremental run, the model's own table has the columns that its full build gives."""
        return lambda relation: (
            result_columns(full.sql, definition, columns_of)
            if relation == definition.target
            else columns_of(relation)
        )

    def _finished(self, node: DbtNode, sql: str) -> str:
        return snapshot_sql(sql, node.config) if node.kind == "snapshot" else sql

    def _missing(self, node: DbtNode, reply: RenderResult) -> Failure | None:
        """A `ref` or `source` that the change leaves without an answer.

        One that had none at the base either is answered by something that we lack, and so is left open.
        """
        project, earlier = self._project, self._project.earlier
        if earlier is None:
            return None
        for key in reply.keys:
            if key in earlier.dangling or (key in project.relations and not self._needs_switch(node, key)):
                continue
            kind, *parts = key.split(":")
            name = ".".join(parts) if kind == "source" else parts[1] + (f" v{parts[-1]}" if parts[-1] else "")
            line = next(
                (
                    at
                    for at, text in enumerate(node.text.split("\n"), 1)
                    if f"{kind}(" in text and parts[1] in text
                ),
                None,
            )
            reason = f"its `{kind}` names `{name}`, which " + (
                "is not declared" if kind == "source" else "does not exist or is disabled"
            )
            was_there = key in earlier.relations
            if node.switch or (
                key in project.switched and key not in earlier.relations.keys() - earlier.switched
            ):
                return Failure(reason, "Set production's `variables` for this repository.", line)
            if not was_there and (
                project.lacking or (kind == "ref" and parts[0] not in ("", *project.packages))
            ):
                continue
            if was_there and project.may_have_gained_models:
                reason = (
                    f"`{name}` is gone from the project, and may have moved to a package that changes too"
                )
                return Failure(reason, PROVIDE_PACKAGE, line)
            unread = any(package.problems for package in project.packages.values())
            return Failure(
                reason, "Restore it, or change the reference.", line, certain=was_there or not unread
            )
        return None

    def _needs_switch(self, node: DbtNode, key: str) -> bool:
        """Whether an enabled node newly reads one that is disabled unless a variable says otherwise."""
        project, earlier = self._project, self._project.earlier
        if node.switch or key not in project.switched or earlier is None:
            return False
        return key not in earlier.switched or not any(key in keys for keys in earlier.keys.values())

    def _miscalled(self, reply: RenderResult) -> Failure | None:
        for name, written in self._project.scope.functions.items():
            allowed = self._project.functions[name].arguments
            for given in argument_counts(reply.text, written, self._project.dialect) if allowed else ():
                if allowed and given not in allowed:
                    takes = " to ".join(map(str, dict.fromkeys((allowed[0], allowed[-1]))))
                    reason = f"it calls `{name}` with {plural(given, 'argument')}, and that takes {takes}"
                    return Failure(reason, "Change the call with the function.", certain=True)
        return None

    def _misplaced(self, reply: RenderResult) -> Failure | None:
        if reply.opaque and misplaced_macro(reply.text, self._project.dialect):
            names = ", ".join(f"`{name}`" for name in list(dict.fromkeys(reply.opaque))[:3])
            return Failure(
                f"an unknown macro writes more than one expression of it: {names}", PROVIDE_PACKAGE
            )
        return None

    def _scope_key(self, with_graph: bool) -> str:
        if with_graph not in self._keys:
            project = self._project
            scope = replace(
                project.scope, relations=project.relations, graph=self._graph if with_graph else b""
            )
            self._keys[with_graph] = project.sandbox.register(scope)
        return self._keys[with_graph]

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


def _without(columns_of: ColumnsOf, own: str | None) -> ColumnsOf:
    """In a full build the model's own table does not exist yet."""
    return lambda relation: [] if relation == own else columns_of(relation)


def _rules(node: DbtNode) -> dict[str, str]:
    found = {}
    if conditions := node.conditions or node.switch:
        found["variables or the target now decide in another way whether and where it is built"] = conditions
    if days := node.config.get("partition_expiration_days"):
        found["its partitions expire at another age"] = repr_digest(
            str(days), node.config.get("partition_by")
        )
    return found
