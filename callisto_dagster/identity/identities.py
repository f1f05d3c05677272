"""From any spelling of a dataset to its one identity."""

from collections.abc import Iterable

from callisto_dagster.identity.naming import (
    dialect_of,
    namespace_key,
    split_location,
    tidy_name,
    tidy_namespace,
)
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.staging import folded_staging
from callisto_dagster.model.tables.catalog import DatasetIdentityRow, NamespaceIdentityRow


class Identities:
    """Also resolves names that no producer reported, such as those in SQL. Without rows, it normalises."""

    def __init__(
        self, namespaces: Iterable[NamespaceIdentityRow] = (), datasets: Iterable[DatasetIdentityRow] = ()
    ) -> None:
        self._namespaces = {row.spelling: row.namespace for row in namespaces}
        self._known: dict[tuple[str, str], Dataset] = {}
        self._merged: dict[Dataset, Dataset] = {}
        # Names that only one run has. There may be thousands, so they are not listed as aliases.
        self._per_run: dict[Dataset, Dataset] = {}
        for row in datasets:
            identity = Dataset(row.namespace, row.name)
            self._known[row.reported_namespace, row.reported_name] = identity
            if row.reason not in ("same", "spelling"):
                names = self._per_run if row.reason == "run" else self._merged
                names[self.spelled(row.reported_namespace, row.reported_name)] = identity

    def namespace(self, namespace: str) -> str:
        return self._namespaces.get(namespace_key(namespace)) or tidy_namespace(namespace)

    def spelled(self, namespace: str, name: str) -> Dataset:
        """The dataset by its spelling alone, before symlinks, renames and aliases."""
        namespace, name = split_location(namespace, name)
        namespace = self.namespace(namespace)
        return Dataset(namespace, tidy_name(namespace, name))

    def dataset(self, namespace: str, name: str) -> Dataset:
        """The identity of a dataset as a producer reported it."""
        if (namespace, name) not in self._known:
            self._known[namespace, name] = self.merged(self.spelled(namespace, name))
        return self._known[namespace, name]

    def merged(self, dataset: Dataset) -> Dataset:
        """The identity of a dataset that is in our spelling already, as the binder's names are."""
        if (folded := folded_staging(dataset.name)) != dataset.name and dialect_of(dataset.namespace):
            dataset = Dataset(dataset.namespace, folded)
        return self._merged.get(dataset) or self._per_run.get(dataset, dataset)

    def aliases(self) -> dict[Dataset, list[Dataset]]:
        """The other names of each dataset that has any."""
        found: dict[Dataset, list[Dataset]] = {}
        for alias, identity in sorted(self._merged.items()):
            if alias != identity:
                found.setdefault(identity, []).append(alias)
        return found
