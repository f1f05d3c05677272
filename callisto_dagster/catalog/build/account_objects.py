"""Puts an account's stored definitions together as scripts: tasks, routines, policies and the like."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from callisto_dagster.catalog.build.account_sql import own_sql
from callisto_dagster.identity.identities import Identities
from callisto_dagster.model.account_scripts import ATTACHMENT, AccountScript, column_in_sql, in_sql
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.objects import OBJECT_KINDS, object_name
from callisto_dagster.model.tables.snowflake import DefinitionRow, DependencyRow, PipeRow, PolicyReferenceRow

# In the order in which CREATE SEMANTIC VIEW takes them.
_SEMANTIC_CLAUSES = ("table", "relationship", "fact", "dimension", "metric")


@dataclass(frozen=True)
class AccountRows:
    definitions: Sequence[DefinitionRow]
    policy_references: Sequence[PolicyReferenceRow]
    pipes: Sequence[PipeRow]
    # Only those of streams.
    dependencies: Sequence[DependencyRow]


def account_scripts(rows: AccountRows, identities: Identities) -> list[AccountScript]:
    semantic: dict[tuple[str, str], list[DefinitionRow]] = defaultdict(list)
    scripts = []
    for row in rows.definitions:
        if row.kind.startswith("semantic"):
            semantic[row.namespace, row.name].append(row)
        else:
            script = _script(row.namespace, row.name, row.kind, row.sql, identities)
            scripts.append(replace(script, part=row.part, owner=row.owner, suspended=bool(row.suspended)))
    for (namespace, name), parts in semantic.items():
        script = _script(namespace, name, "semantic view", _semantic_view(name, parts), identities)
        scripts.append(replace(script, owner=next((part.owner for part in parts if part.owner), None)))
    for pipe in rows.pipes:
        sql = pipe.definition and f"create or replace pipe {in_sql(pipe.name)} as\n{pipe.definition}"
        scripts.append(_script(pipe.namespace, pipe.name, "pipe", sql, identities))
    scripts += (_attachment(row, identities) for row in rows.policy_references)
    return list(_with_unlisted_streams(scripts, rows.dependencies, identities))


def _marked(kind: str, name: str) -> str:
    kind = "policy" if kind.endswith("policy") else kind
    return object_name(kind, name) if kind in OBJECT_KINDS else name


def _script(namespace: str, name: str, kind: str, sql: str | None, identities: Identities) -> AccountScript:
    dataset = identities.merged(Dataset(identities.namespace(namespace), _marked(kind, name)))
    defaults = own_sql(Dataset(namespace, name), "")
    return AccountScript(
        dataset=dataset, kind=kind, sql=sql, database=defaults.default_db, schema=defaults.default_schema
    )


def _semantic_view(name: str, parts: Iterable[DefinitionRow]) -> str | None:
    items = defaultdict(list)
    for part in parts:
        if part.sql:
            items[part.kind.removeprefix("semantic ")].append(part.sql)
    if not items["table"]:
        return None
    # An item may end in a comment, so the comma starts the next line.
    clauses = (f"{kind}s (\n" + "\n, ".join(items[kind]) + "\n)" for kind in _SEMANTIC_CLAUSES if items[kind])
    return "\n".join([f"create or replace semantic view {in_sql(name)}", *clauses])


def _attachment(row: PolicyReferenceRow, identities: Identities) -> AccountScript:
    name, policy = in_sql(row.name), in_sql(row.policy)
    others = [column_in_sql(column) for column in row.arguments if column != row.column]
    table = "view" if (row.domain or "").endswith("view") else "table"
    if row.domain == "tag":
        sql = f"alter tag {name} set {row.kind} {policy}"
    elif row.column:
        column = column_in_sql(row.column)
        using = f" using ({', '.join([column, *others])})" if others else ""
        sql = f"alter {table} {name} modify column {column} set masking policy {policy}{using}"
    elif others:
        sql = f"alter {table} {name} add row access policy {policy} on ({', '.join(others)})"
    else:
        sql = None
    script = _script(row.namespace, row.name, "tag" if row.domain == "tag" else "table", sql, identities)
    part = f"{row.column or ''} {row.policy}"
    return replace(
        script,
        kind=ATTACHMENT,
        part=part,
        policy=_marked(row.kind, row.policy),
        column=row.column,
        by_tag=bool(row.tag and row.column),
    )


def _with_unlisted_streams(
    scripts: Iterable[AccountScript], dependencies: Iterable[DependencyRow], identities: Identities
) -> Iterator[AccountScript]:
    """SHOW STREAMS needs a privilege on each stream. OBJECT_DEPENDENCIES names its table without one."""
    unlisted = {}
    for row in dependencies:
        source = "stage" if row.upstream_domain == "stage" else "table"
        upstream = in_sql(row.upstream.lstrip("@"))
        sql = f"create or replace stream {in_sql(row.downstream)} on {source} {upstream}"
        stream = _script(row.namespace, row.downstream, "stream", sql, identities)
        # A stream on a view may also be listed with the tables under that view.
        if stream.dataset not in unlisted or row.upstream_domain == "view":
            unlisted[stream.dataset] = stream
    for script in scripts:
        fallback = unlisted.pop(script.dataset, None) if script.kind == "stream" else None
        yield replace(script, sql=fallback.sql) if fallback and not script.sql else script
    yield from unlisted.values()
