"""Expands `*`, `t.*` and DuckDB's COLUMNS(...), with EXCLUDE, REPLACE, RENAME and ILIKE."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from sqlglot import exp

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.expressions.columns import field_of, record, resolve, resolve_dotted
from callisto_dagster.sql.expressions.structs import field_names
from callisto_dagster.sql.expressions.values import Rel, Unlisted, Value
from callisto_dagster.sql.limits import MAX_COLUMNS, LimitError
from callisto_dagster.sql.queries.earlier_steps import is_step, named_step
from callisto_dagster.sql.queries.scope import Input, Scope
from callisto_dagster.sql.records import Reference, RestsOn, UnlistedColumns

Binder = Callable[[exp.Expr, Scope], Value]
# Without groups or counted repeats, and with few wildcards, a pattern cannot take long.
SAFE_PATTERN = re.compile(r"(?!.*\)[*+{])(?!(.*[*+?]){5})[^{]{0,200}")


def is_star(node: exp.Expr) -> bool:
    cls = type(node)
    if cls is exp.Column:
        return type(node.args["this"]) is exp.Star
    return cls is exp.Star or cls is exp.Columns or (cls is exp.Dot and type(node.expression) is exp.Star)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(f"a query has more than {MAX_COLUMNS:,} columns")


def expand_star(node: exp.Expr, scope: Scope, bind: Binder) -> Rel:
    if type(node) is exp.Columns:
        return _matching(node, scope, bind)
    star = node if type(node) is exp.Star else node.expression if type(node) is exp.Dot else node.this
    inputs = scope.inputs
    if star is not node:
        alias = scope.session.name(node.args["table"]) if node.args.get("table") else ""
        inputs = next((s.by_alias[alias] for s in scope.outward() if alias in s.by_alias), [])
        if not inputs and (step := named_step(alias, scope)):
            inputs = [step]
        elif not inputs and is_step(alias):
            inputs = scope.inputs
        elif not inputs:
            return _modified(_fields(node, scope, bind), star, scope, [], bind)
    skipped = _qualified_exclusions(star, scope)
    return _modified(gather(inputs, scope, node, star is node, skipped), star, scope, inputs, bind)


def _qualified_exclusions(star: exp.Expr, scope: Scope) -> set[tuple[str | None, str]]:
    name = scope.session.name
    return {(name(c.args["table"]), name(c)) for c in star.args.get("except_") or () if c.args.get("table")}


def gather(
    inputs: list[Input],
    scope: Scope,
    node: exp.Expr | None = None,
    merged: bool = True,
    skipped: set[tuple[str | None, str]] | None = None,
) -> Rel:
    """The columns of these inputs, side by side. With `merged`, a USING column appears once."""
    rel = Rel([], [], scope.rows, Value(""))
    unlisted: list[Unlisted] = []
    for source in inputs:
        if merged and not source.in_star:
            continue
        hidden = dict(source.hidden) if merged or scope.session.rules.using_takes_columns else {}
        hidden |= {name: None for alias, name in skipped or () if alias == source.alias}
        if source.rel.element and source.rel.unlisted and source.alias in scope.maybe_aliases:
            # An element that is also selected by name is a struct, of which a star gives only the fields.
            hidden[source.alias or ""] = None
        for part in source.unlisted():
            at = len(rel.names) + max(part.spec.position - len(hidden), 0)
            unlisted.append(part.changed(lacks=part.spec.lacks.union(hidden), position=at))
        names, values = _visible(source, hidden)
        rel.names += names
        rel.values += values
        rel.stars += (source.rel.table,) if source.rel.table else source.rel.stars
        scope.starred.append((source, values, node))
        check_width(len(rel.names) + len(unlisted))
        if scope.session.explain and node and source.rel.table:
            scope.session.found.references.append(
                Reference(source.rel.table, "*", *scope.session.place(node))
            )
    scope.session.spend(len(rel.names))
    rel.unlisted = unlisted if len(inputs) == 1 else [part.changed(united=False) for part in unlisted]
    return rel


def _visible(source: Input, hidden: dict[str, Input | None]) -> tuple[list[str], list[Value]]:
    if not hidden:
        return source.rel.names, source.values()
    names, values = [], []
    given = dict.fromkeys(source.rel.names)
    for name, value in [*zip(source.rel.names, source.values(), strict=True)] + [
        (name, None) for name in hidden if name not in given
    ]:
        holder = hidden.get(name, source)
        while holder is not None and holder is not source and name in holder.hidden:
            holder = holder.hidden[name]
        shown = value if holder is source else holder.get(name) if holder else None
        if shown is not None:
            names.append(name)
            values.append(shown)
    return names, values


def _fields(node: exp.Expr, scope: Scope, bind: Binder) -> Rel:
    """`s.*` where `s` is a struct."""
    if isinstance(node, exp.Column):
        parts = [scope.session.name(part) for part in node.parts[:-1]]
        struct = resolve_dotted(parts, scope, node) if parts[1:] else resolve(parts[0], scope, node)
    else:
        struct = bind(node.this, scope)
    if names := field_names(struct):
        return Rel(names, [field_of(struct, [name]) for name in names], "", Value(""))
    scope.session.note("unresolved", "", "the fields of a struct are not known", node)
    return Rel([], [], "", Value(""), unlisted=[Unlisted(UnlistedColumns(None, struct.fp), struct)])


def _matching(node: exp.Expr, scope: Scope, bind: Binder) -> Rel:
    chooser = node.this
    if is_star(chooser):
        return expand_star(chooser, scope, bind)
    rel = gather(scope.inputs, scope, node)
    keep: Callable[[str], object] | None = None
    if isinstance(chooser, exp.Array):
        keep = {item.name.lower() for item in chooser.expressions}.__contains__
    elif chooser.is_string and SAFE_PATTERN.fullmatch(chooser.name):
        try:
            keep = re.compile(chooser.name).search
        except re.error:
            keep = None
    if keep is None:
        scope.session.unsupported("columns", "this form of COLUMNS(...) is not understood", node)
        return rel
    return _only(rel, keep, chooser.sql())


def spread(node: exp.Expr, scope: Scope, bind: Binder) -> Rel | None:
    """DuckDB repeats an expression over COLUMNS(...) for each column. None if it has no such part."""
    parts = node.dfs(prune=lambda part: isinstance(part, exp.Query))
    chooser = next(
        (part for part in parts if type(part) is exp.Columns and not part.args.get("unpack")), None
    )
    if type(node) in (exp.Like, exp.ILike, exp.SimilarTo, exp.Glob) and is_star(node.this):
        scope.session.unsupported("*", "a star that is matched against a pattern is not understood", node)
    if chooser is None:
        return None
    rel = expand_star(chooser, scope, bind)
    if rel.unlisted or re.search(r"\\[1-9]", node.alias):
        scope.session.unsupported("columns", "this form of COLUMNS(...) is not understood", node)
    values = []
    for value in rel.values:
        scope.each_column = value
        values.append(bind(node, scope))
    scope.each_column = None
    return rel.with_columns([node.alias.lower().replace("\\0", name) or name for name in rel.names], values)


def _only(rel: Rel, keep: Callable[[str], object], pattern: str) -> Rel:
    kept = [at for at, name in enumerate(rel.names) if keep(name)]
    rel = rel.with_columns([rel.names[at] for at in kept], [rel.values[at] for at in kept])
    rel.unlisted = [
        part.changed(tags=(*part.spec.tags, digest(pattern)), position=0) for part in rel.unlisted
    ]
    return rel


def _modified(rel: Rel, star: exp.Expr, scope: Scope, inputs: list[Input], bind: Binder) -> Rel:
    args = star.args
    if not any(args.values()):
        return rel
    if pattern := args.get("ilike"):
        glob = re.sub(r"[*?\[]", r"[\g<0>]", pattern.name.lower()).replace("%", "*").replace("_", "?")
        rel = _only(rel, lambda name: fnmatchcase(name.lower().strip('"'), glob), glob)
    name_of = scope.session.name
    excluded = [node for node in args.get("except_") or () if not node.args.get("table")]
    replaced = {name_of(node.args["alias"]): node for node in args.get("replace") or () if node.alias}
    renamed = {name_of(node.this): node for node in args.get("rename") or () if node.alias}
    named = {**{name_of(node): node for node in excluded}, **replaced, **renamed}
    present = {name: check_named(name, node, rel, scope, inputs) for name, node in named.items()}
    for node in args.get("except_") or ():
        if node.args.get("table") and bind(node, scope).path:
            scope.session.unsupported("except", "leaving out a field of a struct is not understood", node)
    dropped = set(map(name_of, excluded))
    columns = [*zip(rel.names, rel.values, strict=True)]
    columns += [(name, value) for name, value in present.items() if value and name not in rel.index()]
    names, values = [], []
    for name, value in columns:
        if name not in dropped:
            names.append(name_of(renamed[name].args["alias"]) if name in renamed else name)
            values.append(bind(replaced[name].this, scope) if name in replaced else value)
    rel = rel.with_columns(names, values)
    rel.unlisted = [part.changed(lacks=part.spec.lacks.union(named), position=0) for part in rel.unlisted]
    return rel


def check_named(name: str, node: exp.Expr, rel: Rel, scope: Scope, inputs: list[Input]) -> Value | None:
    value = rel.get(name)
    if value is None and not (node.arg_key == "rename" and scope.session.dialect == "duckdb"):
        clause = {"except_": "EXCLUDE"}.get(node.arg_key or "", (node.arg_key or "").upper())
        message = f"column {name}, named in {clause}, does not exist"
        rests_on: RestsOn = "dialect" if node.arg_key == "rename" else ""
        scope.session.error("unknown_column", name, message, node, scope.tables(inputs), rests_on)
    elif value and scope.session.explain:
        record(value, scope, node)
    return value
