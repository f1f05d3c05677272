"""Groups the SELECTs of a warehouse's history by consumer. It uses frames, as there may be millions."""

from collections import Counter
from collections.abc import Sequence

import polars as pl

from callisto_dagster.catalog.build.consumers import READERS, REGISTRY
from callisto_dagster.catalog.build.markers import with_markers
from callisto_dagster.catalog.build.registry import Registered, listed
from callisto_dagster.model.tables.code import CodeConsumerRow

CONSUMER = ("tool", "consumer")
MAX_QUERIES_PER_CONSUMER = 2_000

_QUERY = r"(?is)^(\s|\(|--[^\n]*\n|/\*.*?\*/)*(select|with)\b"
_VARYING = r"(?s)'(?:[^'\\]|\\.|'')*'|--[^\n]*|/\*.*?\*/|\b\d+\b"


def selects_by_consumer(
    queries: pl.LazyFrame, registered: Sequence[Registered], defined: Sequence[CodeConsumerRow] = ()
) -> pl.LazyFrame:
    """One narrow row per successful SELECT. dbt's own queries, such as its tests, are left out."""
    text, untyped = pl.col("query_text"), pl.col("query_type").is_null()
    is_select = (pl.col("query_type") == "SELECT") | pl.when(untyped).then(text).str.contains(_QUERY)
    marked = with_markers(queries.filter(pl.col("status") == "success", is_select), _by_signature(defined))
    unhashed = pl.when(pl.col("parameterized_hash").is_null()).then(text).str.replace_all(_VARYING, "?")
    shape = pl.coalesce("parameterized_hash", unhashed, "query_id")
    named = _registered_name(registered)
    return marked.filter(pl.col("tool").ne_missing("dbt")).select(
        "namespace",
        "query_id",
        "batch",
        "role",
        tool=pl.when(named.is_not_null()).then(pl.lit(REGISTRY)).otherwise(pl.col("tool").fill_null(READERS)),
        consumer=pl.coalesce(
            named, "item", pl.concat_str("tool", _person(), separator=" ", ignore_nulls=True)
        ),
        shape=pl.concat_str(shape, "namespace", "database", "schema", separator="\0", ignore_nulls=True)
        .hash()
        .reinterpret(signed=True),
        at=pl.coalesce("started_at", "ended_at"),
        until=pl.coalesce("ended_at", "started_at"),
    )


def _by_signature(defined: Sequence[CodeConsumerRow]) -> dict[str, str]:
    """The dashboard behind each query that only one of them sends."""
    counts = Counter(signature for row in defined for signature in set(row.signatures))
    return {one: row.name for row in defined for one in row.signatures if counts[one] == 1}


def _person() -> pl.Expr:
    """The user's name, or the role where that name is an e-mail address, which must stay out of reports."""
    user = pl.when(~pl.col("user").str.contains("@", literal=True)).then("user " + pl.col("user"))
    return pl.coalesce(user, "role " + pl.col("role"), pl.lit("unknown user"))


def _registered_name(registered: Sequence[Registered]) -> pl.Expr:
    """The registered consumer of a query: by dashboard id, then by tag, then, with no id, by user or role."""

    def by(text: pl.Expr, key: str) -> pl.Expr:
        names = {
            value.lower(): entry.name
            for entry in reversed(registered)
            for value in listed(getattr(entry, key))
        }
        return text.str.to_lowercase().replace_strict(names, default=None, return_dtype=pl.String)

    by_account = pl.when(pl.col("item").is_null()).then(
        pl.coalesce(by(pl.col("user"), "users"), by(pl.col("role"), "roles"))
    )
    by_id = pl.coalesce(by(pl.col("item"), "ids"), by(pl.col("item").str.split(" ").list.last(), "ids"))
    return pl.coalesce(by_id, by(pl.col("query_tag"), "query_tags"), by_account)


def latest_of_each_shape(selects: pl.LazyFrame) -> pl.DataFrame:
    """Each consumer's distinct queries, the latest first; `rank` counts them from 0."""
    shape, at = (*CONSUMER, "shape"), pl.col("at")
    times = selects.group_by(shape).agg(at.max(), first_seen=at.min(), last_seen=pl.max("until"))
    latest = selects.join(times.collect(engine="streaming").lazy(), on=(*shape, "at"), nulls_equal=True)
    shapes = latest.collect(engine="streaming").sort("query_id").unique(shape, keep="last")
    ordered = shapes.sort(*CONSUMER, "last_seen", "query_id", descending=True, nulls_last=True)
    return ordered.with_columns(rank=pl.int_range(pl.len()).over(CONSUMER))
