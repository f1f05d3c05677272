"""The nodes of one package, by name and by file. They are made on demand, and are not yet configured."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from typing import NamedTuple

from callisto_dagster.readers.dbt.project.node import DbtNode, handle_of
from callisto_dagster.readers.dbt.project.package import InnerPath, Package
from callisto_dagster.readers.dbt.project.project import DbtProject
from callisto_dagster.readers.dbt.resources.source_listing import SourceListing
from callisto_dagster.readers.dbt.settings.names import TABLE_SECTIONS
from callisto_dagster.readers.dbt.templates.blocks import blocks
from callisto_dagster.readers.dbt.templates.usage import keys_in
from callisto_dagster.readers.part import WORD, UnreadableError, grouped, read_text, skim
from callisto_dagster.readers.sandbox.messages import Failure, source_key
from callisto_dagster.readers.yaml_file import Entry, entries, entry, listed

_KINDS = ("model", "snapshot", "seed", "test", "source")


class Described(NamedTuple):
    """A YAML entry, with the nodes whose definitions or tests it shapes."""

    text: str  # all that it says, blind to layout
    handles: tuple[str, ...]


class _File(NamedTuple):
    kind: str
    path: str
    inner: InnerPath


class _Version(NamedTuple):
    name: str
    number: str
    is_latest: bool
    path: str
    properties: Entry


class Listing:
    def __init__(self, project: DbtProject, package: Package, place: int) -> None:
        """`place` is that of the package among the project's."""
        self.package, self._place = package, place
        self.described = cache(self._described)
        self.sources = SourceListing(project, package, (place, _KINDS.index("source")))
        self._node = cache(self._make_node)
        self._aliases = cache(self._aliases_in)

    def named(self, handle: str) -> list[DbtNode]:
        if handle.startswith("source:"):
            return self.sources.named(handle)
        return [node for node in self.called(handle.lower()) if node.name == handle]

    def called(self, name: str) -> list[DbtNode]:
        """The nodes other than sources that have this name in lower case."""
        return [*map(self._node, self._by_name.get(name, ())), *self._snapshots_by_name.get(name, ())]

    def aliased_in_yaml(self, identifier: str) -> list[DbtNode]:
        """The nodes whose YAML entry may give them this alias."""
        paths = self.package.to_search(self.package.yaml_files.matching("alias", identifier))
        names = (
            name
            for path in paths
            for alias in (identifier, "*")
            for name in self._aliases(path).get(alias, ())
        )
        return [node for name in names for node in self.named(name)]

    def _aliases_in(self, path: str) -> dict[str, list[str]]:
        """The names of a file's entries, by their alias. A `*` stands for one that is no plain word."""
        content, found = self.package.content(path), []
        for one in (one for section in TABLE_SECTIONS for one in entries(content.get(section))):
            if alias := str(entry(one.get("config")).get("alias") or "").lower():
                found.append((alias if WORD.fullmatch(alias) else "*", str(one["name"])))
        return grouped(found)

    def in_files(self, paths: Iterable[str]) -> list[DbtNode]:
        """The nodes other than sources that these files define."""
        wanted = set(paths)
        files = (file for path in wanted for file in self._by_path.get(path, ()))
        return [*map(self._node, files), *(node for node in self.snapshots if node.path in wanted)]

    def with_names(self, fits: Callable[[str], bool]) -> list[DbtNode]:
        """The nodes other than sources whose name in lower case fits."""
        return [
            node
            for name in {*self._by_name, *self._snapshots_by_name}
            if fits(name)
            for node in self.called(name)
        ]

    @property
    def paths(self) -> set[str]:
        """The files that define a node other than a source."""
        return {*self._by_path, *(node.path for node in self.snapshots)}

    @cached_property
    def versioned(self) -> list[DbtNode]:
        return [node for name in {one.name for one in self._versions.values()} for node in self.named(name)]

    def read(self, node: DbtNode) -> None:
        """Gives a node its template and its YAML entry."""
        if node.kind in ("model", "test"):
            _read_text(node)
        if node.kind not in ("source", "test") and node.version is None:
            described = self.package.entries_named(f"{node.kind}s", node.name)
            node.properties_path, node.properties = described[-1] if described else ("", Entry())

    @cached_property
    def _files(self) -> list[_File]:
        package = self.package
        models = (one for one in package.files("model", ".sql", ".py") if one[1].stem != "__init__")
        tests = (
            one for one in package.files("test", ".sql") if one[1].parts[0] not in ("generic", "fixtures")
        )
        by_kind = {"model": models, "seed": package.files("seed", ".csv"), "test": tests}
        return [_File(kind, path, inner) for kind, found in by_kind.items() for path, inner in found]

    @cached_property
    def _by_path(self) -> dict[str, list[int]]:
        return grouped((file.path, at) for at, file in enumerate(self._files))

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        found = []
        for at, (kind, _, inner) in enumerate(self._files):
            version = self._versions.get(inner.stem) if kind == "model" else None
            found.append(((version.name if version else inner.stem).lower(), at))
        return grouped(found)

    def _make_node(self, at: int) -> DbtNode:
        kind, path, inner = self._files[at]
        node = self._of_file(kind, path, inner, at)
        if kind == "model" and (version := self._versions.get(inner.stem)):
            node.name, node.version, node.is_latest, node.properties_path, node.properties = version
            node.fqn = [*node.fqn[:-1], version.name, f"v{version.number}"]
        return node

    def _of_file(self, kind: str, path: str, inner: InnerPath, at: int) -> DbtNode:
        fqn = [self.package.name, *inner.parts[:-1], inner.stem]
        return DbtNode(kind, self.package, inner.stem, path, fqn, rank=(self._place, _KINDS.index(kind), at))

    @cached_property
    def _versions(self) -> dict[str, _Version]:
        """By the stem of each version's file."""
        found = {}
        described = [(path, model) for path, _, model in self.package.properties("models", "versions")]
        stems = {file.inner.stem for file in self._files if file.kind == "model"} if described else set()
        for path, model in described:
            versions = [version for version in map(entry, listed(model.get("versions"))) if "v" in version]
            numbers = sorted((str(version["v"]) for version in versions), key=lambda text: (len(text), text))
            for version in versions:
                number, name = str(version["v"]), str(model["name"])
                is_latest = number == str(model.get("latest_version", numbers[-1]))
                options = [str(version.get("defined_in") or f"{name}_v{number}"), name if is_latest else ""]
                if stem := next((stem for stem in options if stem in stems), None):
                    found[stem] = _Version(name, number, is_latest, path, _of_version(model, version))
        return found

    @cached_property
    def snapshots(self) -> list[DbtNode]:
        """Their names stand inside their files, so all are read at once."""
        nodes = [*self._snapshots_in_sql(), *self._snapshots_in_yaml()]
        for at, node in enumerate(nodes):
            node.rank = (self._place, _KINDS.index("snapshot"), at)
        return nodes

    @cached_property
    def _snapshots_by_name(self) -> dict[str, list[DbtNode]]:
        return grouped((node.name.lower(), node) for node in self.snapshots)

    def _snapshots_in_sql(self) -> Iterator[DbtNode]:
        for path, inner in self.package.files("snapshot", ".sql"):
            _read_text(whole := self._of_file("snapshot", path, inner, 0))
            try:
                found = [block for block in blocks(whole.text) if block.kind == "snapshot"]
            except ValueError as error:
                found, whole.failure = [], Failure(str(error), "Fix the template.")
            if whole.failure:
                yield whole
            for _, name, opening, closing in found:
                skipped = whole.text.count("\n", 0, opening.end())
                text = "\n" * skipped + whole.text[opening.end() : closing.start()]
                yield DbtNode(
                    "snapshot", self.package, name, path, [*whole.fqn, name], line=skipped + 1, text=text
                )

    def _snapshots_in_yaml(self) -> Iterator[DbtNode]:
        for path, inner, found in self.package.properties("snapshots"):
            if "relation" in found:
                name, line = str(found["name"]), found.line
                text = "\n" * (line - 1) + f"select * from {{{{ {found['relation']} }}}}"
                fqn = [self.package.name, *inner.parts[:-1], name]
                yield DbtNode("snapshot", self.package, name, path, fqn, line=line, text=text)

    def _described(self, path: str) -> list[Described]:
        content = self.package.content(path)
        found = [
            Described(repr((section, one)), (str(one["name"]),))
            for section in TABLE_SECTIONS
            for one in entries(content.get(section))
        ]
        for source, table, source_name, name, *_ in self.sources.tables(path):
            shared = {key: value for key, value in source.items() if key != "tables"}
            found.append(Described(repr((shared, table)), (source_key(source_name, name),)))
        return found + [
            Described(repr(test), unit_test_handles(test)) for test in entries(content.get("unit_tests"))
        ]


def unit_test_handles(test: Entry) -> tuple[str, ...]:
    """Those of its model and of its inputs."""
    inputs = keys_in([entry(given).get("input") for given in listed(test.get("given"))])
    return tuple(dict.fromkeys((str(test.get("model")), *map(handle_of, inputs))))


def _read_text(node: DbtNode) -> None:
    try:
        node.text = read_text(node.package.tree, node.path)
    except UnreadableError as error:
        node.text = skim(node.package.tree, node.path)
        node.failure = Failure(error.unreadable.reason, error.unreadable.remedy)


def _of_version(model: Entry, version: Entry) -> Entry:
    """A model's YAML entry with one version's overrides applied."""
    rule = next((item for item in map(entry, listed(version.get("columns"))) if "name" not in item), Entry())
    include, exclude = listed(rule.get("include", "all")), listed(rule.get("exclude"))
    columns = {
        str(column["name"]): column
        for column in entries(model.get("columns"))
        if (include in (["all"], ["*"]) or column["name"] in include) and column["name"] not in exclude
    }
    columns |= {str(column["name"]): column for column in entries(version.get("columns"))}
    config = entry(model.get("config")) | entry(version.get("config"))
    merged = Entry({**model, **version, "columns": list(columns.values()), "config": config})
    merged.line = version.line
    return merged
