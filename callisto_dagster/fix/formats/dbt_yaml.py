"""dbt's YAML: the columns and models that properties, tests, unit tests and semantic models name."""

import re
from collections.abc import Iterator, Mapping, Sequence

import yaml

from callisto_dagster.fix.columns.sites import sql_sites
from callisto_dagster.fix.formats.yaml_text import YamlText, items_of, pairs, text_of, value_of
from callisto_dagster.fix.patch import TextEdit, exact_text
from callisto_dagster.fix.text import NewName, bare, blank, word_pattern
from callisto_dagster.model.tree import Tree

_CALL = re.compile(r"\b(?:ref|source)\s*\(([^()]*)\)")
_SECTIONS = ("models", "seeds", "snapshots")
# In a test or a constraint that compares two tables, these keys are about the other one.
_OF_OTHER = (
    "field", "to_condition", "to_columns", "compare_expression", "compare_group_by", "compare_row_condition",
)  # fmt: skip
_NO_COLUMNS = frozenset((
    "name", "test_name", "description", "label", "tags", "meta", "docs", "values", "value_set", "to",
    "compare_model", "relation", "severity", "type", "data_type", "alias", "schema", "database", "group",
    "materialized", "strategy", "incremental_strategy", "datepart", "period", "granularity", "agg", "regex",
    "grants", "access", "identifier", "entity", "dimension", "defined_in", "post_hook", "pre_hook",
    "metrics", "semantic_model", "derived_semantics", "agg_time_dimension", "primary_entity", "policy_tags",
))  # fmt: skip

# The renames in each model, by its name; or in each source table, by the source's name, a dot and its own.
ByModel = Mapping[str, Sequence[NewName]]


class PropertyFile:
    def __init__(
        self, tree: Tree, path: str, columns: ByModel, models: Mapping[str, str], dialect: str
    ) -> None:
        """`models` has the new name of each renamed model."""
        self._tree, self._file = tree, YamlText(path, exact_text(tree, path))
        self._columns, self._models, self._dialect = columns, models, dialect

    def edits(self) -> Iterator[TextEdit]:
        for root in self._file.documents:
            for model in (one for section in _SECTIONS for one in items_of(root, section)):
                yield from self._model_name(value_of(model, "name"))
                yield from self._model(model, text_of(model, "name"))
            for section in _SECTIONS if self._file.path.endswith("dbt_project.yml") else ():
                for _, package in pairs(value_of(root, section)):
                    yield from self._folder(package)
            for source in items_of(root, "sources"):
                for table in items_of(source, "tables"):
                    yield from self._model(table, f"{text_of(source, 'name')}.{text_of(table, 'name')}")
            for test in items_of(root, "unit_tests"):
                yield from self._unit_test(test)
            for model in items_of(root, "semantic_models"):
                yield from self._semantic(model, self._of_call(text_of(model, "model")))

    def _folder(self, node: yaml.Node | None) -> Iterator[TextEdit]:
        """In dbt_project.yml, a model's settings stand under its name, as do a folder's."""
        for key, value in pairs(node):
            is_known = key.value in self._models or key.value in self._columns
            if is_known and not any(f"/{key.value}/" in path for path in self._tree.files):
                yield from self._model_name(key)
                yield from self._settings(value, self._of_model(key.value))
            elif not key.value.startswith("+"):
                yield from self._folder(value)

    def _of_model(self, name: str) -> Sequence[NewName]:
        return self._columns.get(self._models.get(name, name), ())

    def _of_call(self, text: str) -> Sequence[NewName]:
        call = _CALL.search(text)
        words = re.findall(r"(?<!=)['\"]([^'\"]+)['\"]", call[1]) if call else []
        name = ".".join(words) if text.lstrip().startswith("source") else "".join(words[-1:])
        version = re.search(r"\bv(?:ersion)?\s*=\s*['\"]?([\w.]+)", text)
        return self._of_model(f"{name}.v{version[1]}" if version else name)

    def _model_name(self, node: yaml.Node | None) -> Iterator[TextEdit]:
        if isinstance(node, yaml.ScalarNode) and node.value in self._models:
            yield from self._file.replaced(node, self._models[node.value])

    def _model(self, model: yaml.Node, name: str) -> Iterator[TextEdit]:
        versions = {f"{name}.v{text_of(one, 'v')}": one for one in items_of(model, "versions")}
        for versioned, version in versions.items():
            yield from self._model(version, versioned)
        # What stands above the versions holds for all of them.
        first, *others = map(self._of_model, versions or [name])
        names = [one for one in first if all(one in other for other in others)]
        listed = {text_of(column, "name").strip('"').lower() for column in items_of(model, "columns")}
        olds = {bare(one.old).lower() for one in names}
        unlisted = [one for one in names if bare(one.new).lower() not in listed - olds]
        for column in items_of(model, "columns"):
            yield from self._column(column, unlisted)
        for key, value in pairs(model):
            if key.value not in ("versions", *_NO_COLUMNS):
                yield from self._settings(value, names)
        yield from self._semantic(value_of(model, "derived_semantics"), names)
        yield from self._semantic(model, names)

    def _column(self, column: yaml.Node, names: Sequence[NewName]) -> Iterator[TextEdit]:
        written = text_of(column, "name")
        edits = list(self._names(value_of(column, "name"), names))
        yield from edits
        # A dimension or an entity is named after its column, and metrics use that name.
        for role in filter(None, (value_of(column, key) for key in ("dimension", "entity") if edits)):
            if isinstance(role, yaml.ScalarNode):
                yield from self._file.replaced(role, f"{{type: {role.value}, name: {written}}}", is_yaml=True)
            elif value_of(role, "name") is None:
                yield from self._file.added(role, "name", written)

    def _settings(self, node: yaml.Node, names: Sequence[NewName]) -> Iterator[TextEdit]:
        """Tests, constraints and config, at any depth."""
        if isinstance(node, yaml.ScalarNode):
            yield from self._sql(node, names)
        for item in node.value if isinstance(node, yaml.SequenceNode) else ():
            if not (isinstance(item, yaml.ScalarNode) and item.value in ("unique", "not_null")):
                yield from self._settings(item, names)
        other = text_of(node, "to") or text_of(node, "compare_model")
        for key, value in pairs(node):
            if other and key.value in _OF_OTHER:
                yield from self._settings(value, self._of_call(other))
            elif key.value.removeprefix("+") == "column_types":
                yield from (edit for column, _ in pairs(value) for edit in self._names(column, names))
            elif key.value.removeprefix("+").replace("-", "_") not in _NO_COLUMNS:
                yield from self._settings(value, names)

    def _semantic(self, model: yaml.Node | None, names: Sequence[NewName]) -> Iterator[TextEdit]:
        sections = ("entities", "dimensions", "measures", "metrics")
        for element in (one for section in sections for one in items_of(model, section)):
            if value_of(element, "agg") is None and element in items_of(model, "metrics"):
                continue
            if expr := value_of(element, "expr"):
                yield from self._sql(expr, names)
            elif name := _named(text_of(element, "name"), names):
                yield from self._file.added(
                    element, "expr", name.as_sql(text_of(element, "name"), self._dialect)
                )

    def _unit_test(self, test: yaml.Node) -> Iterator[TextEdit]:
        yield from self._model_name(value_of(test, "model"))
        own = self._of_model(text_of(test, "model"))
        for given in items_of(test, "given"):
            written = text_of(given, "input")
            yield from self._rows(given, own if written.strip() == "this" else self._of_call(written))
        yield from self._rows(value_of(test, "expect"), own)

    def _rows(self, fixture: yaml.Node | None, names: Sequence[NewName]) -> Iterator[TextEdit]:
        rows, kind = value_of(fixture, "rows"), text_of(fixture, "format")
        if not names:
            return
        if isinstance(rows, yaml.ScalarNode):
            start, end = self._file.content(rows)
            yield from _in_fixture(self._file.path, self._file.text[start:end], start, kind, names)
        for row in items_of(fixture, "rows"):
            yield from (edit for key, _ in pairs(row) for edit in self._names(key, names))
        for path in self._tree.files if rows is None else ():
            if "fixtures/" in path and path.endswith(f"/{text_of(fixture, 'fixture')}.{kind}"):
                yield from _in_fixture(path, exact_text(self._tree, path), 0, kind, names)

    def _names(self, node: yaml.Node | None, names: Sequence[NewName]) -> Iterator[TextEdit]:
        """For a scalar that is a column's name, or the path to a field of one."""
        if not isinstance(node, yaml.ScalarNode):
            return
        first, dot, rest = node.value.partition(".")
        if name := _named(first, names):
            yield from self._file.replaced(node, name.in_place_of(first) + dot + rest)
        elif first.startswith(('"', "`")):
            yield from self._sql(node, names)

    def _sql(self, node: yaml.Node, names: Sequence[NewName]) -> Iterator[TextEdit]:
        if not names or self._file.is_shared(node) or not isinstance(node, yaml.ScalarNode):
            return
        if (name := _named(node.value, names)) and not node.style:
            yield from self._file.replaced(node, name.as_sql(node.value, self._dialect))
            return
        path, (start, end) = self._file.path, self._file.content(node)
        sql = re.sub(r"''.*?''|'[^']*'", lambda found: blank(found[0]), self._file.text[start:end])
        for site in sql_sites(path, sql, [bare(one.old) for one in names], start):
            if name := _named(site.word, names):
                text = name.as_sql(site.word, self._dialect, bool(site.quote))
                yield TextEdit(
                    path, site.start, site.end, text.replace('"', '\\"') if node.style == '"' else text
                )


def repointed_source(file: YamlText, source: str, name: str, table: str) -> Iterator[TextEdit]:
    """A source keeps its name, and gets that of its renamed table as its `identifier`."""
    sources = (one for root in file.documents for one in items_of(root, "sources"))
    tables = (entry for one in sources if text_of(one, "name") == source for entry in items_of(one, "tables"))
    for entry in (entry for entry in tables if text_of(entry, "name") == name):
        if isinstance(identifier := value_of(entry, "identifier"), yaml.ScalarNode):
            yield from file.replaced(identifier, table.upper() if identifier.value.isupper() else table)
        else:
            yield from file.added(entry, "identifier", table)


def _in_fixture(file: str, text: str, start: int, kind: str, names: Sequence[NewName]) -> Iterator[TextEdit]:
    """Renames the header of CSV, or the aliases of SQL."""
    word = word_pattern(*(bare(name.old) for name in names))
    if kind == "sql":
        pattern, end = re.compile(rf"(?i)\bas\s+[\"`]?({word})(?!\s*\))"), len(text)
    else:
        header = re.match(r"\s*(?:(?!\\n)[^\r\n])*", text)
        end = header.end() if header else 0
        pattern = re.compile(rf"(?:^|[,\ufeff])\s*[\"']?({word})(?=[\"']?\s*(?:,|$))")
    for found in pattern.finditer(text, 0, end):
        if name := _named(found[1], names):
            yield TextEdit(file, start + found.start(1), start + found.end(1), name.in_place_of(found[1]))


def _named(word: str, names: Sequence[NewName]) -> NewName | None:
    return next((name for name in names if bare(name.old).lower() == word.lower()), None)
