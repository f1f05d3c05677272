"""Sums up what production's executions, and static events, say about each dataset."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import polars as pl

from callisto_dagster.catalog.build.schemas import reported_column
from callisto_dagster.identity.identities import Identities
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.tables.catalog import AssertionRow
from callisto_dagster.model.tables.events import DATASET_EVENTS, FACET_SETS
from callisto_dagster.model.tables.runtime import EXECUTIONS, FOLDED_RUNS
from callisto_dagster.model.tables.summaries import DATASET_CHECKS, DATASET_USES
from callisto_dagster.openlineage.decoding import FacetSets
from callisto_dagster.openlineage.facets import ASSERTIONS
from callisto_dagster.runtime.executions.jobs import IN_PRODUCTION, JOB
from callisto_dagster.services.derive.summary import SummaryTable
from callisto_dagster.store.changes import Since
from callisto_dagster.store.frames import schema_of
from callisto_dagster.store.reader import StoreReader

_USES = SummaryTable(DATASET_USES, "mentions", ("successes",), ("first_seen",), ("last_seen", "last_success"))
_CHECKS = SummaryTable(DATASET_CHECKS, "mentions", last=("checked_at", "run_id", *JOB))
_SIDES = ("inputs", "outputs")
_RUN_FACTS = ("run_id", "kind", "integration", "state", "delivered", "started_at", "last_event_at")
_PLACEMENT = ("execution_id", *JOB, "environment")
_NAME = ("namespace", "name")
# More changed executions than this are not held in memory at once, and all history is streamed instead.
_MOST_CHANGED = 250_000


@dataclass(frozen=True)
class UsedNames:
    """Resolves reported names in frames. `identities` needs only the rows that merge different spellings."""

    known: pl.DataFrame
    identities: Identities

    def resolve(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with the identity in `namespace` and `name`."""
        known = self.known.select(
            namespace="reported_namespace", name="reported_name", true_namespace="namespace", true_name="name"
        )
        unknown = rows.select(_NAME).join(known, on=_NAME, how="anti").unique()
        found = [
            (*name, (one := self.identities.dataset(*name)).namespace, one.name)
            for name in unknown.iter_rows()
        ]
        names = pl.concat([known, pl.DataFrame(found, schema=known.schema, orient="row")])
        joined = rows.join(names, on=_NAME, maintain_order="left")
        return joined.with_columns(namespace="true_namespace", name="true_name").select(rows.columns)


@dataclass(frozen=True)
class Mentions:
    """Production executions, each with its logical job, and dataset events."""

    runs: pl.LazyFrame
    described: pl.LazyFrame


def changed_mentions(store: StoreReader, since: Since) -> tuple[Mentions, Mentions] | None:
    """Those that have gone, and those that have come. None if they cannot be had, or are too many."""
    folded, placed = since.changes(FOLDED_RUNS, (*_RUN_FACTS, *_SIDES)), since.changes(EXECUTIONS, _PLACEMENT)
    described = since.changes(DATASET_EVENTS)
    if folded is None or placed is None or described is None:
        return None
    frames = [
        rows.head(_MOST_CHANGED).collect() for one in (folded, placed) for rows in (one.removed, one.added)
    ]
    if any(rows.height == _MOST_CHANGED for rows in frames):
        return None
    gone, new, misplaced, newly_placed = frames
    runs, placements = pl.concat([gone, new]), pl.concat([misplaced, newly_placed])
    # An execution may have changed in one of the two tables alone, as when a pull request makes it a preview.
    same_runs = _with_ids(store.scan(FOLDED_RUNS).select(runs.columns), placements, runs)
    same_placements = _with_ids(store.scan(EXECUTIONS).select(_PLACEMENT), runs, placements)

    def mentions(runs: pl.DataFrame, placements: pl.DataFrame, events: pl.LazyFrame) -> Mentions:
        production = pl.concat([placements, same_placements]).filter(IN_PRODUCTION)
        return Mentions(pl.concat([runs, same_runs]).join(production, on="execution_id").lazy(), events)

    return mentions(gone, misplaced, described.removed), mentions(new, newly_placed, described.added)


def _with_ids(stored: pl.LazyFrame, wanted: pl.DataFrame, but_not: pl.DataFrame) -> pl.DataFrame:
    ids = wanted.select("execution_id").join(but_not, on="execution_id", how="anti").to_series()
    return stored.filter(pl.col("execution_id").is_in(ids.implode()) if ids.len() else False).collect()


def _all_mentions(store: StoreReader) -> Mentions:
    production = store.scan(EXECUTIONS).filter(IN_PRODUCTION).select("execution_id", *JOB)
    runs = store.scan(FOLDED_RUNS).select("execution_id", *_RUN_FACTS, *_SIDES)
    # Keeping the order makes polars hold the narrow side of the join in memory, and stream the wide one.
    return Mentions(
        runs.join(production, on="execution_id", maintain_order="left"), store.scan(DATASET_EVENTS)
    )


def _listed(runs: pl.LazyFrame, side: str) -> pl.LazyFrame:
    """One row for each input, or each output, of each run."""
    return runs.drop(set(_SIDES) - {side}).explode(side).drop_nulls(side).unnest(side)


def read_uses(
    store: StoreReader,
    names: UsedNames,
    variants: pl.DataFrame,
    stored: pl.DataFrame,
    changed: tuple[Mentions, Mentions] | None,
) -> pl.DataFrame:
    """The rows of `dataset_uses`. `variants` are those of production."""
    uses = partial(_uses, names)
    if changed:
        ran = stored.filter(pl.col("role") != "designed")
        found = _USES.updated(ran, uses(changed[0]), uses(changed[1]), lambda: uses(_all_mentions(store)))
    else:
        found = _USES.of(uses(_all_mentions(store)))
    designs = variants.filter(pl.col("origin") == "job_event")
    if designs.is_empty():
        return found
    named = designs.lazy().select(datasets=pl.concat_list(_SIDES), event_time="last_seen_at")
    listed = named.explode("datasets").drop_nulls().unnest("datasets")
    return pl.concat([found, _USES.of(_by_identity(names, [_static_uses(listed, "designed")]))])


def _uses(names: UsedNames, mentions: Mentions) -> pl.LazyFrame:
    delivered = pl.col("delivered")
    sides = (
        ("inputs", mentions.runs, delivered | (pl.col("state") == "RUNNING")),
        ("outputs", mentions.runs.filter(pl.col("kind") != "test"), delivered),
    )
    parts = [
        _listed(runs, side).with_columns(
            role=pl.lit(side),
            successes=success,
            first_seen="started_at",
            last_seen="last_event_at",
            last_success=pl.when(success).then("last_event_at"),
        )
        for side, runs, success in sides
    ]
    return _by_identity(names, [*parts, _static_uses(mentions.described, "described")])


def _static_uses(events: pl.LazyFrame, role: str) -> pl.LazyFrame:
    times = dict.fromkeys(("first_seen", "last_seen", "last_success"), "event_time")
    return events.with_columns(
        role=pl.lit(role), integration=pl.lit(None, pl.String), successes=True, **times
    )


def _by_identity(names: UsedNames, parts: list[pl.LazyFrame]) -> pl.LazyFrame:
    rows = pl.concat(part.with_columns(mentions=1).select(_USES.columns) for part in parts)
    # A name that starts with @ is a stage.
    return names.resolve(_USES.of(rows).filter(~pl.col("name").str.starts_with("@"))).lazy()


def read_checks(
    store: StoreReader, names: UsedNames, stored: pl.DataFrame, changed: tuple[Mentions, Mentions] | None
) -> pl.DataFrame:
    """The rows of `dataset_checks`."""

    def everything() -> pl.LazyFrame:
        return _checks(names, _all_mentions(store), _asserting(store, pl.lit(True)))

    if not changed:
        return _CHECKS.of(everything())
    ids = pl.concat(map(_checked, changed)).select("facets_id").unique().collect().to_series()
    sets = _asserting(store, pl.col("facets_id").is_in(ids.implode()))
    if sets.is_empty():
        return stored
    gone, new = (_checks(names, one, sets) for one in changed)
    return _CHECKS.updated(stored, gone, new, everything)


def _asserting(store: StoreReader, among: pl.Expr) -> pl.DataFrame:
    text = pl.col("facets_json")
    sets = (
        store.scan(FACET_SETS).filter(among).filter(text.str.contains(f'"{ASSERTIONS.name}"', literal=True))
    )
    return sets.select("facets_id", failed=text.str.contains(r'"success"\s*:\s*"?false')).collect(
        engine="streaming"
    )


def _checked(mentions: Mentions) -> pl.LazyFrame:
    runs, facts = mentions.runs.filter(pl.col("state") != "ABORT"), (*_NAME, *JOB, "execution_id", "run_id")
    listed = pl.concat(_listed(runs, side) for side in _SIDES)
    listed = listed.select(
        *facts, facets_id=pl.concat_list("facets_id", "io_facets_id"), checked_at="last_event_at"
    )
    return listed.explode("facets_id")


def _checks(names: UsedNames, mentions: Mentions, sets: pl.DataFrame) -> pl.LazyFrame:
    if sets.is_empty():
        return schema_of(DATASET_CHECKS).to_frame(eager=False)
    rows = _checked(mentions).join(sets.lazy(), on="facets_id")
    rows = rows.with_columns(failed_in=pl.when("failed").then("execution_id"), mentions=1)
    return names.resolve(_CHECKS.of(rows)).lazy()


def assertion_rows(store: StoreReader, checks: pl.DataFrame) -> Iterator[AssertionRow]:
    """The results of quality assertions: every failure, and each assertion's latest pass."""
    facets, found = read_facets(store, checks["facets_id"]), dict[object, AssertionRow]()
    ordered = checks.sort("checked_at", "run_id", "facets_id", *JOB)
    for namespace, name, facets_id, time, run_id, *job in ordered.select(
        *_NAME, "facets_id", *_CHECKS.last
    ).iter_rows():
        dataset = Dataset(namespace, name)
        for one in ASSERTIONS.or_empty(facets[facets_id]):
            column = reported_column(dataset, one.column) if one.column else None
            found[dataset, column, one.assertion, one.success or (*job, run_id)] = AssertionRow(
                namespace=namespace,
                name=name,
                column=column,
                assertion=one.assertion,
                success=one.success,
                severity=one.severity,
                checked_at=time,
                job_namespace=job[0],
                job_name=job[1],
                run_id=run_id or "",
            )
    yield from found.values()


def read_facets(store: StoreReader, ids: pl.Series) -> FacetSets:
    wanted = pl.col("facets_id").is_in(ids.drop_nulls().unique().implode())
    texts = store.frame(FACET_SETS, wanted).with_columns(pl.col("facets_json").cast(pl.Binary))
    return FacetSets(dict(texts.iter_rows()))
