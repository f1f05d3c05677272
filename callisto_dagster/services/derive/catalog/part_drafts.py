"""The two ways to draft a part of the graph: from its own events, or from all that the sources name."""

from typing import Protocol

import polars as pl

from callisto_dagster.catalog.build.draft import CatalogDraft
from callisto_dagster.catalog.build.facet_schemas import FacetUse
from callisto_dagster.catalog.build.gathering import Gathering
from callisto_dagster.catalog.build.job_spec import JobLineage, JobSpec
from callisto_dagster.catalog.build.parts import build_gathered_part, build_local_part, is_local
from callisto_dagster.catalog.build.wildcards import is_wildcard
from callisto_dagster.catalog.lineage.cache import LineageCache
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.names import Dataset, Job
from callisto_dagster.model.tables.runtime import JOB_VARIANTS
from callisto_dagster.services.catalog import read_identities
from callisto_dagster.services.derive.catalog.history import UsageHistory
from callisto_dagster.services.derive.catalog.sources import new_draft
from callisto_dagster.services.derive.catalog.writing import WriteScope, among
from callisto_dagster.store.frames import to_rows
from callisto_dagster.store.reader import StoreReader


class PartDrafts(Protocol):
    # How many scripts it has bound.
    bound: int

    def of(self, jobs: set[Job], writers: set[Job], seen: set[Dataset]) -> CatalogDraft:
        """The `jobs`, which name the datasets `seen`, and those that write them."""

    def stands_alone(self, draft: CatalogDraft, scope: WriteScope) -> bool:
        """Whether what is matched by name across the graph stays as it is, with this part in it."""


class LocalParts:
    """For a graph that events alone make. It reads only the variants and the uses of the part."""

    def __init__(
        self,
        store: StoreReader,
        config: Config,
        history: UsageHistory,
        index: LineageCache,
        contents: LineageCache,
    ) -> None:
        self._store, self._config, self._history, self._caches = store, config, history, (index, contents)
        self._identities = read_identities(store)
        self._known = datasets_in(history.uses)
        self.bound = 0

    def of(self, jobs: set[Job], writers: set[Job], seen: set[Dataset]) -> CatalogDraft:
        history = self._history
        own = history.variants.filter(among(jobs | writers, ("job_namespace", "job_name")))
        variants = to_rows(JOB_VARIANTS, own)
        uses = list(
            map(FacetUse._make, history.uses.filter(among(seen)).select(FacetUse._fields).iter_rows())
        )
        cadences = history.cadences.filter(among(jobs))
        draft = new_draft(self._store, self._config, self._identities, variants, uses, cadences, history.now)
        self.bound += build_local_part(draft, variants, uses, self._known, writers, *self._caches)
        return draft

    def stands_alone(self, draft: CatalogDraft, scope: WriteScope) -> bool:
        return is_local(draft)


class GatheredParts:
    """For any graph whose `matches_id` has stayed. `datasets` are the stored rows of `graph_datasets`."""

    def __init__(
        self, whole: Gathering, datasets: pl.DataFrame, index: LineageCache, contents: LineageCache
    ) -> None:
        self._whole, self._caches = whole, (index, contents)
        self._only_in_sql = datasets_in(datasets.filter("is_only_in_sql"))
        self._registered = datasets_in(datasets.filter("is_registered"))
        self.bound = 0

    def of(self, jobs: set[Job], writers: set[Job], seen: set[Dataset]) -> CatalogDraft:
        draft, bound = build_gathered_part(self._whole, jobs, writers, self._only_in_sql, *self._caches)
        self.bound += bound
        return draft

    def stands_alone(self, draft: CatalogDraft, scope: WriteScope) -> bool:
        # Dashboards, the registry and wildcards are matched against the datasets that only SQL names, too.
        unmatched = self._registered | (draft.dependencies.only_in_sql ^ self._only_in_sql)
        own = [(spec, lineage) for spec, lineage in draft.lineages if spec.job in scope.jobs]
        return (
            scope.datasets.isdisjoint(unmatched)
            and not any(map(is_wildcard, scope.datasets.union(*(lineage.reads for _, lineage in own))))
            and not any(self._is_registered(spec, lineage) for spec, lineage in own)
        )

    def _is_registered(self, spec: JobSpec, lineage: JobLineage) -> bool:
        """Whether the registry may add to this consumer, or correct one of this job's edges."""
        named = self._registered
        is_named = spec.kind == "consumer" and not named.isdisjoint(spec.outputs)
        return is_named or any(pair.source in named and pair.target in named for pair in lineage.pairs)


def datasets_in(rows: pl.DataFrame) -> set[Dataset]:
    return set(map(Dataset, rows["namespace"].to_list(), rows["name"].to_list()))
