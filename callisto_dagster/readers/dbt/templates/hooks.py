"""Sorts a dbt node's rendered hooks into SQL to bind, row access policies, and unread code."""

import re
from collections.abc import Callable, Mapping

from callisto_dagster.model.code import Mode, Rendering, Skipped, Variant
from callisto_dagster.model.fingerprint import repr_digest
from callisto_dagster.readers.dbt.project.node import DbtNode, hook_sql
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.templates.usage import template_logic
from callisto_dagster.readers.sandbox.dbt_objects import relation_sql
from callisto_dagster.readers.sandbox.messages import RenderResult
from callisto_dagster.readers.sql_text import without_comments, without_layout
from callisto_dagster.readers.yaml_file import listed

# BigQuery's CREATE ROW ACCESS POLICY, which applies to one table.
_POLICY = re.compile(
    r"(?is)\s*create\s+(?:or\s+replace\s+)?row\s+access\s+policy\s+(?:if\s+not\s+exists\s+)?\S+\s+on\s+"
    r"(?P<table>\S+)\s.*?\bfilter\s+using\s*(?P<filter>\(.*\))\s*"
)
_BETWEEN_HOOKS = "\0"


def run_together(texts: list[str], run: Callable[[str], RenderResult]) -> dict[str, RenderResult] | None:
    """Renders a node's hooks as one template, since a rendering costs more than most hooks.

    None unless they only write SQL. The first reply has the untaken branches of them all.
    """
    if len(texts) < 2:
        return None
    scoped = ("{% with %}" + text.removesuffix("\n") + "{% endwith %}" for text in texts)
    reply = run(_BETWEEN_HOOKS.join(scoped))
    pieces = reply.text.split(_BETWEEN_HOOKS)
    asks_warehouse = reply.queries or reply.statements or reply.sought
    if reply.failure or reply.opaque or asks_warehouse or len(pieces) != len(texts):
        return None
    replies = {text: RenderResult(text=piece) for text, piece in zip(texts, pieces, strict=True)}
    replies[texts[0]].untaken = reply.untaken
    return replies


def rendered_hooks(project: DbtProject, node: DbtNode, replies: Mapping[str, RenderResult]) -> Rendering:
    """`replies` has the rendering of each hook's template."""
    variants, skipped, policies = [], [], []
    after = [hook_sql(hook) for hook in listed(node.config.get("post_hook"))]
    table = relation_sql(node.relation, project.dialect) if node.relation else ""
    for text, reply in replies.items():
        # `sql_header` runs in the model's own session, so it may affect any column.
        is_header = text == node.config.get("sql_header")
        runs_sql = reply.queries or reply.statements
        if (reply.failure and not reply.failure.is_raised) or is_header or reply.opaque or runs_sql:
            code = template_logic(text), project.symbols.usage(text).digest
            what = "the SQL header" if is_header else "a hook that cannot be rendered"
            content = repr_digest(code if reply.failure or runs_sql else without_layout(reply.text))
            skipped.append(Skipped(what=what, digest=content, line=node.line))
        elif filters := _row_filters(reply.text, table):
            policies.append(without_layout(reply.text))
            variants.append(
                Variant("check", f"select 1 from {table} where {' or '.join(filters)}", (node.line,))
            )
        elif reply.text.strip():
            mode: Mode = "post_hook" if text in after else "hook"
            variants.append(Variant(mode, reply.text, (node.line,), _is_shared(project, node, text)))
    rules = {"its row access policies change": repr_digest(policies)} if policies else {}
    return Rendering(tuple(variants), skipped=tuple(skipped), rules=rules)


def _row_filters(sql: str, table: str) -> list[str]:
    """The conditions of a hook that does nothing but give this table row access policies."""
    if "policy" not in sql.lower():
        return []
    found = [
        _POLICY.fullmatch(statement) for statement in without_comments(sql).split(";") if statement.strip()
    ]
    filters = [one["filter"] for one in found if one and one["table"] == table]
    return filters if len(filters) == len(found) else []


def _is_shared(project: DbtProject, node: DbtNode, hook: str) -> bool:
    """Whether dbt_project.yml gives the hook to a whole folder."""
    packages = (node.package, project.root)
    layers = (layer for package in packages for layer in package.config_layers(node.kind, node.fqn[:-1]))
    return any(hook == hook_sql(one) for layer in layers for found in layer.values() for one in listed(found))
