"""From a name in SQL, a stage or a URL to the datasets that it stands for."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache

from callisto_dagster.catalog.build.job_spec import JobSpec
from callisto_dagster.identity.identities import Identities
from callisto_dagster.identity.naming import dialect_of, holds_files, holds_files_or_topics
from callisto_dagster.identity.per_run import other_names
from callisto_dagster.identity.search import NameIndex, parts_of, starting_with
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.spelling import split_name


@lru_cache(maxsize=4096)
def is_location(name: str) -> bool:
    return name.startswith(("@", "/")) or "://" in name


class Resolver:
    """`known` are the datasets that some source names; `stages` gives each external stage's URL."""

    def __init__(
        self, identities: Identities, known: Iterable[Dataset], stages: Mapping[Dataset, str]
    ) -> None:
        self.identities, self.known, self._stages = identities, set(known), stages
        self._aliases = identities.aliases()
        self._aliased = [(alias, name) for name in self._aliases for alias in self._aliases[name]]

    @cached_property
    def index(self) -> NameIndex[Dataset]:
        return NameIndex(self.known, self._aliased)

    def fresh(self) -> "Resolver":
        """The same, with an index of its own."""
        return Resolver(self.identities, self.known, self._stages)

    def add_to_index(self, datasets: set[Dataset]) -> None:
        for dataset in sorted(datasets - self.known):
            self.index.add(dataset, dataset)

    @cached_property
    def _paths(self) -> dict[Dataset, Dataset]:
        paths = [(one, one) for one in self.known] + self._aliased
        return {path: meaning for path, meaning in paths if holds_files(path.namespace)}

    @cached_property
    def _sorted_paths(self) -> list[Dataset]:
        return sorted(self._paths)

    def table(self, written: str, spec: JobSpec, namespace: str, *, is_written: bool) -> Dataset | None:
        """Looks among the run's own datasets, then in its namespace. None if it is no stored table."""
        if written in spec.names:
            return spec.names[written]
        literal = self.identities.merged(Dataset(namespace, written))
        sides = (spec.outputs, spec.inputs) if is_written else (spec.inputs, spec.outputs)
        if any(literal in side for side in sides):
            return literal
        if literal in self.known and len(split_name(written)) > 2:
            return literal
        for side in sides:
            if len(own := [dataset for dataset in side if self._may_be(written, dataset)]) == 1:
                return own[0]
        completed = self.identities.merged(Dataset(namespace, _completed(written, namespace, sides)))
        if completed in self.known:
            return completed
        # If a run lists no dataset and its namespace is no warehouse, its SQL may have run anywhere.
        listed = spec.inputs or (spec.outputs and spec.kind != "consumer")
        anywhere = not (listed or dialect_of(namespace))
        found = self.index.ending_in(written, None if anywhere else namespace)
        if len(found) == 1 and found[0].name.endswith(written):
            return found[0]
        # Spark lists all that it reads, so any other name is a temporary view.
        is_view = not is_written and spec.inputs and spec.sql and spec.sql.dialect == "spark"
        return None if is_view or holds_files_or_topics(namespace) else completed

    def reported(self, namespace: str, name: str, spec: JobSpec) -> Dataset | None:
        """The dataset that a facet names, if the run reads it or something else knows it.

        A facet often names a table as the SQL did, without its database or its schema.
        """
        dataset = self.identities.dataset(namespace, name)
        if dataset in spec.inputs:
            return dataset
        if not (holds_files_or_topics(dataset.namespace) or _is_cte(name, spec)):
            alike = (one for one in spec.inputs if one.namespace == dataset.namespace)
            if len(own := [one for one in alike if self._may_be(dataset.name, one)]) == 1:
                return own[0]
            sides = (spec.inputs, spec.outputs)
            completed = Dataset(dataset.namespace, _completed(dataset.name, dataset.namespace, sides))
            if not own and dataset not in self.known and self.identities.merged(completed) in self.known:
                return self.identities.merged(completed)
        return dataset if not spec.inputs or dataset in self.known else None

    def _may_be(self, written: str, dataset: Dataset) -> bool:
        wanted = parts_of(written)
        for spelling in (dataset, *self._aliases.get(dataset, ())):
            parts = parts_of(spelling.name)
            shared = min(len(parts), len(wanted))
            if shared and parts[-shared:] == wanted[-shared:]:
                return True
        return False

    def location(self, location: str, namespace: str) -> list[Dataset]:
        """The dataset at a URL or at `@stage/path`, else those below it, else the folder that holds it."""
        if location.startswith("@"):
            stage, _, path = location.partition("/")
            named = Dataset(namespace, stage)
            if named not in self._stages:
                return [named]
            location = f"{self._stages[named].rstrip('/')}/{path}"
        reported = (location, "") if "://" in location else ("file", location)
        place = self.identities.spelled(*reported)
        for name in other_names(*reported) if place not in self._paths else ():
            if held := self._paths.get(Dataset(place.namespace, name)):
                return [held]
        if place not in self._paths and (below := self._below(place)):
            return below
        folder = place.name
        while folder.strip("/"):
            if held := self._paths.get(Dataset(place.namespace, folder)):
                return [held]
            folder = folder.rpartition("/")[0]
        return [self.identities.merged(place)]

    def _below(self, place: Dataset) -> list[Dataset]:
        paths = starting_with(
            self._sorted_paths, place.namespace, "" if place.name == "/" else f"{place.name}/"
        )
        return sorted({self._paths[path] for path in paths if not path.name.endswith(".avsc")})


def _is_cte(name: str, spec: JobSpec) -> bool:
    """Producers mistake a CTE for a table, and it often has the name of the table that it reads."""
    pattern = rf'(?i)(?:\bwith|,)\s*"?{re.escape(name)}"?\s+as\s*\('
    return spec.sql is not None and "." not in name and bool(re.search(pattern, spec.sql.text))


def _completed(written: str, namespace: str, sides: Iterable[Iterable[Dataset]]) -> str:
    """The name with the database, and the schema, that all of the run's own tables share."""
    given = len(split_name(written)) or 1
    names = [dataset.name.split(".") for side in sides for dataset in side if dataset.namespace == namespace]
    prefixes = {tuple(parts[:-given]) for parts in names}
    return ".".join([*prefixes.pop(), written]) if len(prefixes) == 1 else written
