"""The catalog's tables as labelled nodes and relations. Each frame's first column, or first two, are ids."""

from dataclasses import dataclass

import polars as pl

from callisto_dagster.model.graph import CONSUMER_KINDS
from callisto_dagster.model.property_graph import RelationshipType


@dataclass(frozen=True)
class CatalogFrames:
    """The rows that are in the graph now."""

    datasets: pl.DataFrame
    columns: pl.DataFrame
    jobs: pl.DataFrame
    tags: pl.DataFrame
    table_edges: pl.DataFrame
    column_edges: pl.DataFrame


def _id(*parts: str) -> pl.Expr:
    """Null if a part is. The separator is in no name, so two different things never share an id."""
    return pl.concat_str(parts, separator="\x1f")


def property_graph(
    frames: CatalogFrames,
) -> tuple[dict[str, pl.DataFrame], dict[RelationshipType, pl.DataFrame]]:
    nodes, relations = _nodes(frames), {}
    for name, (rows, sources, targets) in _relations(frames, nodes["Field"]).items():
        for source in sources:
            from_source = rows.join(nodes[source], left_on="a", right_on="id", how="semi")
            for target in targets:
                found = from_source.join(nodes[target], left_on="b", right_on="id", how="semi")
                relations[RelationshipType(name, source, target)] = found.unique()
    return nodes, relations


def _nodes(frames: CatalogFrames) -> dict[str, pl.DataFrame]:
    own = _id("namespace", "name").alias("id")
    datasets = frames.datasets.select(own, "namespace", "name", "kind", "platform", "stale", "description")
    is_consumer = pl.col("kind").is_in(CONSUMER_KINDS)
    # An edge or a tag may name a column that no schema lists.
    ends = [
        frames.column_edges.select(
            pl.col(f"{end}_{part}").alias(part) for part in ("namespace", "name", "column")
        )
        for end in ("from", "to")
    ]
    named = pl.concat(
        [
            frames.columns.select("namespace", "name", "column", "type"),
            *ends,
            frames.tags.select("namespace", "name", "column"),
        ],
        how="diagonal",
    )
    fields = named.drop_nulls("column").join(
        frames.datasets, on=["namespace", "name"], how="semi", maintain_order="left"
    )
    owners = pl.concat([frames.datasets["owners"], frames.jobs["owners"]]).explode().drop_nulls().unique()
    return {
        "Dataset": datasets.filter(~is_consumer),
        "Consumer": datasets.filter(is_consumer),
        "Field": fields.select(
            _id("namespace", "name", "column").alias("id"),
            "namespace",
            dataset="name",
            name="column",
            type="type",
        ).unique("id", keep="first"),
        "Job": frames.jobs.select(own, "namespace", "name", "kind", "integration", "stale"),
        "Owner": pl.DataFrame({"id": owners, "name": owners}),
        "Tag": frames.tags.select(id="tag", name="tag").unique(),
    }


def _relations(
    frames: CatalogFrames, fields: pl.DataFrame
) -> dict[str, tuple[pl.DataFrame, tuple[str, ...], tuple[str, ...]]]:
    """Each relation's rows from `a` to `b`, and the labels that those may have."""
    data, own = ("Dataset", "Consumer"), _id("namespace", "name")
    source, target = _id("from_namespace", "from_name"), _id("to_namespace", "to_name")
    about = ("type", "evidence", pl.col("job_name").alias("job"))
    feeds = frames.table_edges.select(source.alias("a"), target.alias("b"), *about)
    flows = frames.column_edges.select(
        _id("from_namespace", "from_name", "from_column").alias("a"),
        pl.coalesce(_id("to_namespace", "to_name", "to_column"), target).alias("b"),
        *about,
        "subtype",
        "masked",
    )
    tagged = frames.tags.select(
        a=pl.coalesce(_id("namespace", "name", "column"), own), b="tag", value="value"
    )

    def used(side: str) -> pl.DataFrame:
        return frames.jobs.select(side, a=own).explode(side).unnest(side).select("a", b=own)

    def owned(things: pl.DataFrame) -> pl.DataFrame:
        return things.select(a="owners", b=own).explode("a")

    return {
        "FEEDS": (feeds, data, data),
        "FLOWS_TO": (flows, ("Field",), ("Field", *data)),
        "HAS_FIELD": (fields.select(a=_id("namespace", "dataset"), b="id"), data, ("Field",)),
        "READS": (used("inputs"), ("Job",), data),
        "WRITES": (used("outputs"), ("Job",), data),
        "OWNS": (owned(frames.datasets), ("Owner",), data),
        "MAINTAINS": (owned(frames.jobs), ("Owner",), ("Job",)),
        "TAGGED": (tagged, ("Field", *data), ("Tag",)),
    }
