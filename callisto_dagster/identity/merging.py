"""Decides which reported names are one dataset. Where the evidence is ambiguous, nothing is merged."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

from callisto_dagster.identity.identities import Identities
from callisto_dagster.identity.naming import (
    holds_files,
    holds_files_or_topics,
    is_data_file,
    namespace_key,
    platform_of,
    split_location,
    tidy_namespace,
)
from callisto_dagster.identity.per_run import DatasetUse, named_after_runs, named_file, run_pattern
from callisto_dagster.identity.search import parts_of
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.spelling import split_name, table_name
from callisto_dagster.model.tables.catalog import DatasetIdentityRow, NamespaceIdentityRow
from callisto_dagster.openlineage.decoding import FacetSets
from callisto_dagster.openlineage.facets import LIFECYCLE, SYMLINKS


class ReportedDataset(NamedTuple):
    """A dataset as it was reported with one set of facets, and the last time that it was."""

    namespace: str
    name: str
    facets_id: str | None
    last_seen: datetime


def name_namespaces(groups: Iterable[Iterable[str]], seen: Iterable[str]) -> list[NamespaceIdentityRow]:
    """Each group lists spellings of one namespace, its name first; an earlier group's name wins.

    A namespace in no group goes by the fullest spelling that was seen.
    """
    names: dict[str, str] = {}
    for group in map(list, groups):
        keys = [namespace_key(text) for text in group]
        name = next((names[key] for key in keys if key in names), tidy_namespace(group[0]))
        for key in keys:
            names.setdefault(key, name)
    for text in sorted({tidy_namespace(text) for text in seen}, key=_preference):
        names.setdefault(namespace_key(text), text)
    return [NamespaceIdentityRow(key, name) for key, name in sorted(names.items())]


def _preference(namespace: str) -> tuple[int, str]:
    """Prefers the longest spelling, which has the port; for Snowflake the shortest, which has no suffix."""
    return len(namespace) * (1 if platform_of(namespace) == "snowflake" else -1), namespace


def linked_namespaces(reports: Iterable[ReportedDataset], facets: FacetSets) -> Iterator[str]:
    for report in reports:
        yield split_location(report.namespace, report.name)[0]
        for link in SYMLINKS.or_empty(facets[report.facets_id]):
            yield split_location(link.namespace, link.name)[0]


class Merger:
    """`tables` are those that a warehouse lists, in its own spelling; `folders` hold Avro files."""

    def __init__(
        self, spelling: Identities, tables: Collection[Dataset], folders: Collection[Dataset]
    ) -> None:
        self._spelling, self._tables, self._folders = spelling, tables, folders
        self._reported: dict[Dataset, Dataset] = {}
        self._last_seen: dict[Dataset, datetime] = {}
        self._parents: dict[Dataset, tuple[Dataset, str]] = {}
        self._pinned: dict[Dataset, Dataset] = {}
        # Whether more runs, or another partition of a known folder, may change the result.
        self.is_provisional = False

    def merge(
        self,
        reports: Collection[ReportedDataset],
        facets: FacetSets,
        aliases: Mapping[Dataset, Dataset],
        uses_of: Callable[[Collection[Dataset]], Iterable[DatasetUse]] = lambda _: (),
    ) -> list[DatasetIdentityRow]:
        """`uses_of` gives the jobs that used some datasets, under the names that were reported."""
        for report in reports:
            dataset = self._spell(report.namespace, report.name)
            self._last_seen[dataset] = max(report.last_seen, self._last_seen.get(dataset, report.last_seen))
        self._follow_renames(reports, facets)
        self._follow_symlinks(reports, facets)
        self._follow_runs(uses_of)
        for alias, name in sorted(aliases.items()):
            chosen = self._spell(name.namespace, name.name)
            self._join(self._spell(alias.namespace, alias.name), chosen, "alias")
        return [self._row(reported, spelled) for reported, spelled in sorted(self._reported.items())]

    def _row(self, reported: Dataset, spelled: Dataset) -> DatasetIdentityRow:
        identity = self._root(self._pinned.get(reported, spelled))
        if identity == reported:
            reason = "same"
        elif identity == spelled or reported in self._pinned:
            reason = "spelling"
        else:
            reason = self._parents[spelled][1]
        return DatasetIdentityRow(
            reported.namespace, reported.name, identity.namespace, identity.name, reason
        )

    def _spell(self, namespace: str, name: str) -> Dataset:
        reported = Dataset(namespace, name)
        if reported not in self._reported:
            spelled = self._spelling.spelled(namespace, name)
            self._reported[reported] = self._in_folder(spelled) or self._quoted(spelled, name) or spelled
        return self._reported[reported]

    def _in_folder(self, dataset: Dataset) -> Dataset | None:
        folder = _folder_of(dataset)
        held = folder in self._folders and is_data_file(dataset.name) and dataset not in self._folders
        return folder if held else None

    def _quoted(self, folded: Dataset, name: str) -> Dataset | None:
        """Some producers drop the quotes of `"Orders"`. Only the warehouse's own list can tell."""
        parts = split_name(name)
        if platform_of(folded.namespace) != "snowflake" or not parts:
            return None
        last = parts[-1][0]
        if folded in self._tables and last in (last.lower(), last.upper()):
            return None
        for start in range(len(parts)):
            exact = [(text, quoted or place >= start) for place, (text, quoted) in enumerate(parts)]
            if (candidate := Dataset(folded.namespace, table_name(exact, "snowflake"))) in self._tables:
                return candidate
        return None

    def _follow_renames(self, reports: Iterable[ReportedDataset], facets: FacetSets) -> None:
        """An old name that is used again, as when tables are swapped, stays a dataset of its own."""
        renames: dict[Dataset, dict[Dataset, datetime]] = defaultdict(dict)
        for report in sorted(reports, key=lambda report: report.last_seen):
            change = LIFECYCLE.of(facets[report.facets_id])
            if change and (old := change.previous_identifier):
                new = self._spell(report.namespace, report.name)
                renames[self._spell(old.namespace, old.name)][new] = report.last_seen
        self.is_provisional |= bool(renames)
        renamed_to = {new: time for targets in renames.values() for new, time in targets.items()}
        for name, targets in sorted(renames.items()):
            (new, time), *others = targets.items()
            refilled = name in renamed_to and renamed_to[name] >= time
            if not (others or refilled or name in self._tables or self._last_seen.get(name, time) > time):
                self._join(name, new, "rename")

    def _follow_symlinks(self, reports: Iterable[ReportedDataset], facets: FacetSets) -> None:
        # From a path, or from the name that a job gave to a topic, to the datasets that claim it.
        claims: dict[Dataset, set[tuple[Dataset, Dataset]]] = defaultdict(set)
        for report in reports:
            reported = Dataset(report.namespace, report.name)
            for link in SYMLINKS.or_empty(facets[report.facets_id]):
                ends = {self._spell(link.namespace, link.name): Dataset(link.namespace, link.name)}
                ends[self._reported[reported]] = reported
                if len(ends) == 2:
                    primary, secondary = sorted(ends, key=self._rank)
                    claims[secondary].add((primary, ends[secondary]))
        for secondary, claimed in sorted(claims.items()):
            self._resolve_claims(secondary, claimed)

    def _follow_runs(self, uses_of: Callable[[Collection[Dataset]], Iterable[DatasetUse]]) -> None:
        """Merges names that change with each run, except what a platform lists and tables' folders."""
        linked = {*self._parents, *(parent for parent, _ in self._parents.values())}
        taken = linked.union(self._tables, self._folders, map(self._reported.__getitem__, self._pinned))
        free = {reported: spelled for reported, spelled in self._reported.items() if spelled not in taken}
        dated = {reported for reported, spelled in free.items() if run_pattern(spelled)}
        self.is_provisional |= bool(dated)
        patterns = named_after_runs(uses_of(dated) if dated else (), free.__getitem__)
        self._separate_files(free, patterns)
        self.is_provisional |= bool(self._pinned)
        whole = {spelled for reported, spelled in self._reported.items() if reported not in self._pinned}
        per_folder = Counter(map(_folder_of, patterns))
        for pattern, datasets in sorted(patterns.items()):
            folder = _folder_of(pattern)
            # Someone reads or writes the whole folder, which holds nothing else that we know of.
            alone = is_data_file(pattern.name) and per_folder[folder] == 1
            into = folder if alone and (folder in whole or folder in self._folders) else pattern
            for dataset in sorted(datasets):
                self._join(dataset, into, "run")

    def _separate_files(self, reported: Mapping[Dataset, Dataset], patterns: Collection[Dataset]) -> None:
        """`orders.csv` and `users.csv` in each day's folder are two datasets, unless the folder is used."""
        files: dict[Dataset, dict[Dataset, str | None]] = defaultdict(dict)
        for name, spelled in reported.items():
            files[spelled][name] = named_file(name.namespace, name.name)
        for folder, own in files.items():
            stems = {file and file.rpartition("/")[2].partition(".")[0] for file in own.values()}
            for name, file in own.items():
                apart = Dataset(folder.namespace, f"{folder.name}/{file}")
                if file and (apart in patterns or (len(stems) > 1 and None not in stems)):
                    self._pinned[name] = apart

    def _resolve_claims(self, secondary: Dataset, claims: set[tuple[Dataset, Dataset]]) -> None:
        claimants = sorted({self._root(primary) for primary, _ in claims}, key=self._rank)
        names = {parts_of(claimant.name)[-2:] for claimant in claimants}
        one_table = len(names) == 1 and holds_files(secondary.namespace)
        if len(claimants) == 1 or one_table:  # One table may be listed in two metastores.
            for other in (secondary, *claimants[1:]):
                self._join(other, claimants[0], "symlink")
            return
        # Tables at `snapshots/20260101` and `snapshots/20260102` differ only by what looked like a partition.
        for primary, reported in claims:
            if len({claimant for claimant, same in claims if same == reported}) == 1:
                self._pinned[reported] = primary

    def _rank(self, dataset: Dataset) -> tuple[bool, bool, bool, Dataset]:
        """A table's name comes before its path, and a topic's before a job's name for it."""
        unlisted, unused = dataset not in self._tables, dataset not in self._last_seen
        return (
            holds_files(dataset.namespace),
            unlisted,
            unused and holds_files_or_topics(dataset.namespace),
            dataset,
        )

    def _root(self, dataset: Dataset) -> Dataset:
        while dataset in self._parents:
            dataset = self._parents[dataset][0]
        return dataset

    def _join(self, dataset: Dataset, into: Dataset, reason: str) -> None:
        if (root := self._root(dataset)) != (target := self._root(into)):
            self._parents[root] = (target, reason)


def _folder_of(dataset: Dataset) -> Dataset:
    return Dataset(dataset.namespace, dataset.name.rpartition("/")[0])
