"""Gives each table one key, whatever the repository's SQL or the catalog calls it.

Names in a repository are often partial: `orders.sql` may hold a bare SELECT, dbt's names depend on a profile
that we may lack, and a schema may be a parameter with no value. Such a name is completed from the catalog
and from the SQL that reads the table.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import TypeVar

from callisto_dagster.identity.job_matching import home_namespaces
from callisto_dagster.identity.naming import namespace_key
from callisto_dagster.impact.propagate.catalog_reader import CatalogReader, is_job_of, is_table
from callisto_dagster.impact.propagate.written_names import (
    APPLICATION_DATABASES,
    DEFAULT_SCHEMAS,
    WrittenName,
    is_stage,
    may_be_same,
    schema_of,
    without_parameters,
)
from callisto_dagster.impact.units.account_code import AccountCode
from callisto_dagster.impact.units.code_index import CodeIndex
from callisto_dagster.model.code import SCRIPT_KINDS, Definition
from callisto_dagster.model.names import Dataset
from callisto_dagster.model.objects import object_kind, plain_name
from callisto_dagster.model.spelling import ends_with, last_part, name_parts, name_tail

Item = TypeVar("Item")
_MOST_NEIGHBOURS = 200


class Names:
    def __init__(
        self, catalog: CatalogReader, sides: Sequence[CodeIndex], namespaces: Sequence[str], fallback: str
    ) -> None:
        """`namespaces` are those that the repository is known to build in; `fallback` is for when none is."""
        self._catalog, self._sides = catalog, sides
        self.account = AccountCode(catalog.account_scripts())
        # Cached, since every mention of a table asks for its row.
        self.row = cache(catalog.dataset)
        self._namespaces, self._fallback = namespaces, fallback
        self._keys: dict[Dataset | str, str] = {}
        self._identities: dict[str, Dataset | str] = {}
        self._targets: dict[tuple[str, str | None], WrittenName] = {}
        self._groups: dict[str, list[WrittenName]] = {}
        self._written: dict[str, set[str]] = defaultdict(set)
        self._labels: set[str] = set()
        self._found: dict[str, list[Dataset]] = {}
        self._seen_namespaces: Counter[str] = Counter()
        # By key, the names that may or may not mean that table.
        self.doubts: dict[str, set[str]] = defaultdict(set)
        # The tables that a file is assumed to build only because the two have the same name.
        self.guessed: set[str] = set()
        # Those among them that a migration is assumed to alter, though it names no schema.
        self.namesakes: set[str] = set()

    def key(self, identity: Dataset | str) -> str:
        """The key of a catalog's dataset, or of a table that is known only by this name."""
        if identity not in self._keys:
            key = identity if isinstance(identity, str) else identity.name
            while key in self._identities:
                key += "'"
            self._keys[identity], self._identities[key] = key, identity
        return self._keys[identity]

    def label(self, name: str) -> str:
        """The key under which to report a generic test. No SQL can name it."""
        self._labels.add(key := self.key(name))
        return key

    def known(self, key: str) -> Dataset | None:
        """The catalog's dataset for a key, if it has one."""
        identity = self._identities.get(key)
        return identity if isinstance(identity, Dataset) else None

    def name(self, key: str) -> str:
        identity = self._identities.get(key, key)
        return identity if isinstance(identity, str) else identity.name

    def dataset(self, key: str) -> Dataset:
        homes = self._namespaces or home_namespaces(self._seen_namespaces, [self._fallback])
        found = self.known(key) or Dataset(homes[0], self.name(key))
        return Dataset(found.namespace, plain_name(found.name)) if object_kind(key) else found

    def is_defined(self, key: str) -> bool:
        """Whether the repository writes it on either side, or the catalog or the account has it."""
        return key in self._written or self.known(key) is not None or self.account.defines(self.name(key))

    def spellings(self, key: str) -> list[str]:
        """The fullest names by which SQL can reach the table."""
        known = self.known(key)
        row = self.row(known) if known else None
        if (known and not is_table(row)) or (key in self._labels and key not in self._written):
            return []
        aliases = (alias.name for alias in (row.aliases if row else ()))
        return sorted({self.name(key), *aliases, *self._written.get(key, ())})

    def is_other(self, name: str, table: str) -> bool:
        """Whether `schema.name` is known to mean another table than the one of this full name."""
        if ends_with(table.lower(), name):
            return False
        built = (written for side in self._sides for written, _ in side.writers(name))
        declared = (source.target or "" for side in self._sides for source in side.sources(name))
        known = (dataset.name for dataset in self._catalog.dataset_names.ending_in(name))
        return any(ends_with(other.lower(), name) for other in (*built, *declared, *known))

    def consumer(self, definition: Definition) -> str:
        """The key of a consumer that the repository defines: that of the catalog's node for it, if any."""
        called = (definition.name, *(definition.consumer.other_names if definition.consumer else ()))
        for dataset in (one for name in called for one in self._catalog.dataset_names.ending_in(name)):
            if any(is_job_of(job, definition) for job in self._catalog.writers(dataset)):
                return self.key(dataset)
        return self.key(Dataset(definition.consumer.tool if definition.consumer else "", definition.name))

    def in_namespace(self, name: str, namespace: str) -> str | None:
        """The key of the catalog's one table of this name there."""
        found = self._catalog.dataset_names.tables_called(name, keep=lambda one: is_table(self.row(one)))
        found = [one for one in found if namespace_key(one.namespace) == namespace_key(namespace)]
        return self.key(found[0]) if len(found) == 1 else None

    def written(self, name: str, definition: Definition) -> str:
        """The key of a table that the definition writes."""
        for target in self._group(name):
            if target.written == name and definition.file in target.files:
                return target.key
        return self.read(name, definition)

    def read(self, name: str, reader: Definition) -> str:
        """The key of a table that the definition reads. An ambiguous name is noted in `doubts`."""
        if script := self.account.scripts.get(reader.id):
            # The account's own SQL names its tables in full, so nothing is completed or guessed.
            dataset = Dataset(script.dataset.namespace, name)
            if self.row(dataset):
                return self.key(dataset)
        group = [target for target in self._group(name) if is_stage(target.written) == is_stage(name)]
        fitting = [target for target in group if name in (target.written, target.full)] or [
            target for target in group if ends_with(target.full, name)
        ]
        stem = without_parameters(name)
        if not fitting and stem != name:
            fitting = [c for c in group if ends_with(c.full, stem) and c.may_fill(name)]
        if not fitting and object_kind(name):
            fitting = self._objects_fitting(name, reader)
        if fitting:
            folder = reader.file.rpartition("/")[0]
            best = _preferred(fitting, lambda c: reader.file not in c.files, lambda c: c.folder == folder)
            for target in best[1:]:
                if target.key != best[0].key:
                    self.doubts[target.key].add(name)
            return best[0].key
        found = self._in_catalog(stem, reader.dialect)
        if not found and reader.kind not in SCRIPT_KINDS:
            found = self._in_another_database(name, reader.dialect)
        if stem != name:
            built = {target.key for target in group}
            found = [dataset for dataset in found if self.key(dataset) not in built]
        if stem != name and len(found) > 1:
            for dataset in found:
                self.doubts[self.key(dataset)].add(name)
            return self.key(name)
        return self.key(found[0] if found else name)

    def _objects_fitting(self, name: str, reader: Definition) -> list[WrittenName]:
        """The objects whose own name lacks a database or a schema; for a model, also in another database."""
        wanted = name if reader.kind in SCRIPT_KINDS else name_tail(name, 2)
        return [one for one in self._group(name) if may_be_same(wanted, one.stem)]

    def _group(self, name: str) -> list[WrittenName]:
        """The repository's tables that the name may mean, with their keys assigned."""
        tail = name_tail(name, 2)
        if tail not in self._groups:
            self._groups[tail] = self._targets_named(tail)
            for target in self._groups[tail]:
                if not target.key:
                    self._assign_key(target, self._targets_named(name_tail(target.written, 2)))
        return self._groups[tail]

    def _targets_named(self, name: str) -> list[WrittenName]:
        homonyms = any(
            sum(side.is_named_by_file(found) for _, found in side.writers(name)) > 1 for side in self._sides
        )
        targets = {}
        for side in self._sides:
            for written, definition in side.writers(name):
                apart = homonyms and side.is_named_by_file(definition)
                folder = definition.file.rpartition("/")[0] if apart else None
                target = self._targets.setdefault((written, folder), WrittenName(written, folder=folder))
                target.writers[side, definition.id] = definition
                target.files.add(definition.file)
                targets[written, folder] = target
        return sorted(targets.values(), key=lambda target: (-len(name_parts(target.written)), target.written))

    def _assign_key(self, target: WrittenName, group: list[WrittenName]) -> None:
        definition = target.first
        target.full = target.written
        options: list[str] = []
        if len(name_parts(target.stem)) < 3:
            options = self._completions(target, group)
            if len(options) == 1:
                target.full = options.pop()
            elif target.folder:
                target.full = f"{last_part(target.folder.replace('/', '.'))}.{target.written}"
        candidates = self._in_catalog(target.full, definition.dialect)
        found = [dataset for dataset in candidates if ends_with(target.full, dataset.name)]
        if not found and definition.kind not in SCRIPT_KINDS:
            found = self._under_another_profile(target, group)
        # A dataset whose own name does not fit was found under an alias.
        found = found or [dataset for dataset in candidates if not may_be_same(dataset.name, target.full)]
        target.key = self.key(found[0] if found else target.full)
        self._written[target.key].add(target.full)
        is_stated = target.full == target.written or any(
            other.written == target.full and other.files & target.files for other in group
        )
        if not is_stated and target.may_be_another(found):
            self.guessed.add(target.key)
            self.namesakes.add(target.key)
        elif not is_stated and self._is_coincidence(target, found):
            self.guessed.add(target.key)
        self.doubts[target.key].update(options)
        if len(accounts := [d for d in found if d.name == found[0].name]) > 1:
            for dataset in accounts:
                self.doubts[target.key].add(f"{dataset.namespace}/{dataset.name}")

    def _is_coincidence(self, target: WrittenName, datasets: list[Dataset]) -> bool:
        """Whether only the file's name suggests that it builds the table which others read by full name.

        A folder or a job of the right name is evidence, as is a second file that is read by its name.
        """
        if not all(side.is_named_by_file(found) for (side, _), found in target.writers.items()):
            return False
        if target.is_filed_under(target.full) or any(self._has_job(dataset, target) for dataset in datasets):
            return False
        side, top = next(iter(target.writers))[0], target.first.file.split("/")[:-1][:1]
        others = (
            found
            for found in side.codebase.definitions.values()
            if found.kind == "script"
            and found.file.split("/")[:-1][:1] == top
            and found.target not in (None, target.written)
        )
        if target.written in side.read_beside(target.written):
            return False
        nearest = islice(others, _MOST_NEIGHBOURS)
        quick_first = sorted(nearest, key=lambda other: side.codebase.is_slow_to_search(other.target or ""))
        return not any(side.is_named_by_file(other) and _is_read(side, other) for other in quick_first)

    def _completions(self, target: WrittenName, group: list[WrittenName]) -> list[str]:
        """The fuller names that a partial one may mean. More than one leaves it ambiguous."""
        dialect = target.first.dialect
        datasets = {dataset.name: dataset for dataset in self._in_catalog(target.stem, dialect)}
        others = [other for other in group if other is not target]
        if target.is_of_application:
            return self._in_application(target, others)
        read = {name for side in self._sides for name in side.fuller_names(target.written, target.stem)}
        options = [
            name
            for name in sorted({*datasets, *read, *(other.written for other in others)})
            if name not in (target.written, target.stem)
            and ends_with(name, target.stem)
            and is_stage(name) == is_stage(target.stem)
            # Two parameters may name different schemas, so neither completes the other.
            and (target.stem == target.written or without_parameters(name) == name)
        ]
        if target.folder:
            options = [
                n for n in options if target.is_filed_under(n) or not any(o.is_filed_under(n) for o in others)
            ]
            options = [n for n in options if not any(o.folder and o.full == n for o in others)]
        if not options:
            return []
        upstream = {
            name for (side, _), definition in target.writers.items() for name in side.upstream(definition)
        }
        inputs = [
            name
            for name in upstream
            if name != target.written and last_part(name) == last_part(target.written)
        ]
        options = [name for name in options if not any(may_be_same(name, other) for other in inputs)]
        options = [name for name in options if not any(o != name and ends_with(o, name) for o in options)]
        outside = {schema_of(n) for n in upstream if not any(side.writers(n) for side in self._sides)}
        return _preferred(
            options,
            lambda name: name in datasets and self._has_job(datasets[name], target),
            target.is_filed_under,
            lambda name: schema_of(name) not in outside,
            lambda name: name in datasets and bool(self._catalog.writers(datasets[name])),
        )

    def _in_application(self, target: WrittenName, others: list[WrittenName]) -> list[str]:
        """The names that an application's table may have. A warehouse's table of that name is another."""
        known = self._catalog.dataset_names.tables_called(target.stem, keep=lambda d: is_table(self.row(d)))
        engines = (*APPLICATION_DATABASES, target.first.dialect)
        own = [dataset for dataset in known if dataset.namespace.startswith(engines)]
        self._found |= {dataset.name: [dataset] for dataset in own}
        readers = ((side, one) for side in self._sides for one in side.readers(target.written))
        read = {name for side, one in readers if one.file not in target.files for name in side.reads(one)}
        derived = [other.written for other in others if other.is_derived]
        options = {dataset.name for dataset in own} or {
            name
            for name in (*read, *(other.written for other in others))
            if name != target.written
            and ends_with(name, target.stem)
            and not any(may_be_same(name, one) for one in derived)
        }
        if not own and target.written in read and "." not in target.written:
            options = {name for name in options if schema_of(name) in DEFAULT_SCHEMAS}
        longest = [
            name for name in sorted(options) if not any(o != name and ends_with(o, name) for o in options)
        ]
        return _preferred(longest, lambda name: schema_of(name) in DEFAULT_SCHEMAS)

    def _has_job(self, dataset: Dataset, target: WrittenName) -> bool:
        """Whether a job that is named after the table writes it."""
        return any(last_part(job.name) == last_part(target.written) for job in self._catalog.writers(dataset))

    def _under_another_profile(self, target: WrittenName, group: list[WrittenName]) -> list[Dataset]:
        """Finds a dbt model's table where production uses another database or schema than our profile."""
        definition = target.first
        found = self._in_another_database(target.written, definition.dialect) or [
            dataset
            for dataset in self._in_catalog(name_tail(target.written, 1), definition.dialect)
            if not any(job.unique_id for job in self._catalog.writers(dataset))
        ]
        if not found:
            return []
        taken = [other.written for other in group if other is not target]
        taken += [source.target or "" for side in self._sides for source in side.sources(target.written)]
        found = [
            dataset for dataset in found if not any(may_be_same(dataset.name, name_tail(n, 2)) for n in taken)
        ]
        found = _preferred(found, lambda dataset: bool(self._catalog.writers(dataset)))
        return found if len(found) == 1 else []

    def _in_another_database(self, name: str, dialect: str) -> list[Dataset]:
        found = self._in_catalog(name_tail(name, 2), dialect)
        return found if len(found) == 1 else []

    def _in_catalog(self, name: str, dialect: str) -> list[Dataset]:
        """The catalog's tables that a name may mean, preferring this repository's namespaces and dialect."""
        if name not in self._found:
            self._found[name] = _preferred(
                self._catalog.dataset_names.tables_called(name, keep=lambda d: is_table(self.row(d))),
                lambda d: d.namespace in self._namespaces,
                lambda d: d.namespace.startswith(dialect),
                lambda d: d.namespace not in self._catalog.unmapped_namespaces,
            )
            self._seen_namespaces.update(dataset.namespace for dataset in self._found[name][:1])
        return self._found[name]


def _is_read(side: CodeIndex, definition: Definition) -> bool:
    name = definition.target or ""
    readers = (reader for reader in side.readers(name) if reader.file != definition.file)
    return any(last_part(read) == name.lower() for reader in readers for read in side.reads(reader))


def _preferred(items: Iterable[Item], *preferences: Callable[[Item], bool]) -> list[Item]:
    """Filters by each preference in turn, skipping one that would leave nothing."""
    kept = list(items)
    for prefers in preferences:
        if len(kept) > 1:
            kept = [item for item in kept if prefers(item)] or kept
    return kept
