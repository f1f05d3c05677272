"""dbt's YAML: the columns and models that properties, tests, unit tests and semantic models name."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

import yaml

from callisto_dagster.fix.columns.sites import sql_sites
from callisto_dagster.fix.patch import TextEdit, exact_text, newline_of
from callisto_dagster.fix.text import NewName, bare, word_pattern
from callisto_dagster.model.tree import Tree
from callisto_dagster.readers.yaml_file import compose_documents

_LINE = re.compile(r"[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029]|$)")
_CALL = re.compile(r"\b(?:ref|source)\s*\(([^()]*)\)")
_SECTIONS = ("models", "seeds", "snapshots")
# In a test or a constraint that compares two tables, these keys are about the other one.
_OF_OTHER = (
    "field",
    "to_condition",
    "to_columns",
    "compare_expression",
    "compare_group_by",
    "compare_row_condition",
)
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
        self._tree, self._path, self._columns, self._models, self._dialect = (
            tree,
            path,
            columns,
            models,
            dialect,
        )
        self._text = exact_text(tree, path)
        source = self._text.removeprefix("\ufeff")
        self._starts = list(
            accumulate(map(len, _LINE.findall(source)), initial=len(self._text) - len(source))
        )
        try:
            self._roots = compose_documents(source)
        except (yaml.YAMLError, ValueError, RecursionError):
            self._roots = []
        # What an alias shares with another entry cannot be edited for one alone.
        self._uses = Counter(id(node) for root in self._roots for node in _walk(root))

    def edits(self) -> Iterator[TextEdit]:
        for root in self._roots:
            for model in (one for section in _SECTIONS for one in _items(root, section)):
                yield from self._model_name(_get(model, "name"))
                yield from self._model(model, _text(model, "name"))
            for section in _SECTIONS if self._path.endswith("dbt_project.yml") else ():
                yield from self._folder(_get(root, section))
            for source in _items(root, "sources"):
                for table in _items(source, "tables"):
                    yield from self._model(table, f"{_text(source, 'name')}.{_text(table, 'name')}")
            for test in _items(root, "unit_tests"):
                yield from self._unit_test(test)
            for model in _items(root, "semantic_models"):
                yield from self._semantic(model, self._of_call(_text(model, "model")))

    def repointed(self, source: str, name: str, table: str) -> Iterator[TextEdit]:
        """A source keeps its name, and gets that of its renamed table as its `identifier`."""
        sources = (
            one for root in self._roots for one in _items(root, "sources") if _text(one, "name") == source
        )
        for entry in (
            entry for one in sources for entry in _items(one, "tables") if _text(entry, "name") == name
        ):
            if isinstance(identifier := _get(entry, "identifier"), yaml.ScalarNode):
                yield from self._whole(identifier, table.upper() if identifier.value.isupper() else table)
            else:
                yield from self._added(entry, "identifier", _plain(table))

    def _folder(self, node: yaml.Node | None) -> Iterator[TextEdit]:
        """In dbt_project.yml, a model's settings stand under its name."""
        for key, value in _pairs(node):
            if not key.value.startswith("+") and isinstance(value, yaml.MappingNode):
                is_model = not any(
                    isinstance(one, yaml.MappingNode)
                    and not name.value.startswith("+")
                    and name.value != "column_types"
                    for name, one in _pairs(value)
                )
                if is_model:
                    yield from self._model_name(key)
                    yield from self._settings(value, self._of_model(key.value))
                else:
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
            yield from self._whole(node, self._models[node.value])

    def _model(self, model: yaml.Node, name: str) -> Iterator[TextEdit]:
        names = self._of_model(name)
        for version in _items(model, "versions"):
            yield from self._model(version, f"{name}.v{_text(version, 'v')}")
        listed = {_text(column, "name").strip('"').lower() for column in _items(model, "columns")}
        olds = {bare(one.old).lower() for one in names}
        unlisted = [one for one in names if bare(one.new).lower() not in listed - olds]
        for column in _items(model, "columns"):
            yield from self._column(column, unlisted)
        for key, value in _pairs(model):
            if key.value not in ("versions", *_NO_COLUMNS):
                yield from self._settings(value, names)
        yield from self._semantic(_get(model, "derived_semantics"), names)
        yield from self._semantic(model, names)

    def _column(self, column: yaml.Node, names: Sequence[NewName]) -> Iterator[TextEdit]:
        written = _text(column, "name")
        edits = list(self._names(_get(column, "name"), names))
        yield from edits
        # A dimension or an entity is named after its column, and metrics use that name.
        for role in filter(None, (_get(column, key) for key in ("dimension", "entity") if edits)):
            if isinstance(role, yaml.ScalarNode):
                yield from self._whole(role, f"{{type: {role.value}, name: {written}}}")
            elif _get(role, "name") is None:
                yield from self._added(role, "name", written)

    def _settings(self, node: yaml.Node, names: Sequence[NewName]) -> Iterator[TextEdit]:
        """Tests, constraints and config, at any depth."""
        if isinstance(node, yaml.ScalarNode):
            yield from self._sql(node, names)
        for item in node.value if isinstance(node, yaml.SequenceNode) else ():
            if not (isinstance(item, yaml.ScalarNode) and item.value in ("unique", "not_null")):
                yield from self._settings(item, names)
        other = _text(node, "to") or _text(node, "compare_model")
        for key, value in _pairs(node):
            if other and key.value in _OF_OTHER:
                yield from self._settings(value, self._of_call(other))
            elif key.value.removeprefix("+") == "column_types":
                yield from (edit for column, _ in _pairs(value) for edit in self._names(column, names))
            elif key.value.removeprefix("+").replace("-", "_") not in _NO_COLUMNS:
                yield from self._settings(value, names)

    def _semantic(self, model: yaml.Node | None, names: Sequence[NewName]) -> Iterator[TextEdit]:
        sections = ("entities", "dimensions", "measures", "metrics")
        for element in (one for section in sections for one in _items(model, section)):
            if _get(element, "agg") is None and element in _items(model, "metrics"):
                continue
            if expr := _get(element, "expr"):
                yield from self._sql(expr, names)
            elif name := _named(_text(element, "name"), names):
                yield from self._added(
                    element, "expr", _plain(name.as_sql(_text(element, "name"), self._dialect))
                )

    def _unit_test(self, test: yaml.Node) -> Iterator[TextEdit]:
        yield from self._model_name(_get(test, "model"))
        own = self._of_model(_text(test, "model"))
        for given in _items(test, "given"):
            written = _text(given, "input")
            yield from self._rows(given, own if written.strip() == "this" else self._of_call(written))
        yield from self._rows(_get(test, "expect"), own)

    def _rows(self, fixture: yaml.Node | None, names: Sequence[NewName]) -> Iterator[TextEdit]:
        rows, kind = _get(fixture, "rows"), _text(fixture, "format")
        if not names:
            return
        if isinstance(rows, yaml.ScalarNode):
            start, end = self._span(rows)
            # A block's first line holds only its indicator.
            start = self._starts[rows.start_mark.line + 1] if rows.style in ("|", ">") else start
            yield from _in_fixture(self._path, self._text[start:end], start, kind, names)
        for row in _items(fixture, "rows"):
            yield from (edit for key, _ in _pairs(row) for edit in self._names(key, names))
        file = f"/{_text(fixture, 'fixture')}.{kind}"
        for path in (
            one for one in self._tree.files if rows is None and one.endswith(file) and "fixtures/" in one
        ):
            yield from _in_fixture(path, exact_text(self._tree, path), 0, kind, names)

    def _names(self, node: yaml.Node | None, names: Sequence[NewName]) -> Iterator[TextEdit]:
        """For a scalar that is a column's name, or the path to a field of one."""
        if not isinstance(node, yaml.ScalarNode):
            return
        first, dot, rest = node.value.partition(".")
        if name := _named(first, names):
            yield from self._whole(node, name.in_place_of(first) + dot + rest)
        elif first.startswith(('"', "`")):
            yield from self._sql(node, names)

    def _sql(self, node: yaml.Node, names: Sequence[NewName]) -> Iterator[TextEdit]:
        if not names or self._uses[id(node)] > 1 or not isinstance(node, yaml.ScalarNode):
            return
        if (name := _named(node.value, names)) and not node.style:
            yield from self._whole(node, name.as_sql(node.value, self._dialect))
            return
        start, end = self._span(node)
        start, end = (start + 1, end - 1) if node.style in ("'", '"') else (start, end)
        sql = re.sub(r"''.*?''|'[^']*'", lambda found: " " * len(found[0]), self._text[start:end])
        for site in sql_sites(self._path, sql, [bare(one.old) for one in names], start):
            if name := _named(site.word, names):
                text = name.as_sql(site.word, self._dialect, bool(site.quote))
                yield TextEdit(
                    self._path, site.start, site.end, text.replace('"', '\\"') if node.style == '"' else text
                )

    def _whole(self, node: yaml.ScalarNode, value: str) -> Iterator[TextEdit]:
        start, end = self._span(node)
        at = self._text.rfind(node.value, start, end)
        if at >= 0 and self._uses[id(node)] == 1:
            is_bare = not node.style and not value.startswith("{")
            yield TextEdit(self._path, at, at + len(node.value), _plain(value) if is_bare else value)

    def _added(self, mapping: yaml.Node, key: str, value: str) -> Iterator[TextEdit]:
        """A new pair, after the mapping's first."""
        first, held = mapping.value[0] if mapping.value else (None, None)
        if first is None or self._uses[id(mapping)] > 1 or not isinstance(held, yaml.ScalarNode):
            return
        end = self._span(held)[1]
        if getattr(mapping, "flow_style", False):
            yield TextEdit(self._path, end, end, f", {key}: {value}")
        elif held.style in ("|", ">"):
            yield TextEdit(
                self._path, end, end, f"{' ' * first.start_mark.column}{key}: {value}{newline_of(self._text)}"
            )
        else:
            end += len(re.split(r"[\r\n]", self._text[end:], maxsplit=1)[0])
            yield TextEdit(
                self._path, end, end, f"{newline_of(self._text)}{' ' * first.start_mark.column}{key}: {value}"
            )

    def _span(self, node: yaml.Node) -> tuple[int, int]:
        start, end = (self._starts[mark.line] + mark.column for mark in (node.start_mark, node.end_mark))
        return start, end


def _in_fixture(file: str, text: str, start: int, kind: str, names: Sequence[NewName]) -> Iterator[TextEdit]:
    """Renames the header of CSV, or the aliases of SQL."""
    word = word_pattern(*(bare(name.old) for name in names))
    if kind == "sql":
        pattern, end = re.compile(rf"(?i)\bas\s+[\"`]?({word})(?!\s*\))"), len(text)
    else:
        header = re.match(r"\s*(?:(?!\\n)[^\r\n])*", text)
        pattern, end = (
            re.compile(rf"(?:^|[,\ufeff])\s*[\"']?({word})(?=[\"']?\s*(?:,|$))"),
            header.end() if header else 0,
        )
    for found in pattern.finditer(text, 0, end):
        if name := _named(found[1], names):
            yield TextEdit(file, start + found.start(1), start + found.end(1), name.in_place_of(found[1]))


def _named(word: str, names: Sequence[NewName]) -> NewName | None:
    return next((name for name in names if bare(name.old).lower() == word.lower()), None)


def _plain(value: str) -> str:
    """The value as a scalar that YAML reads back as it is."""
    is_safe = re.fullmatch(r"[^\W\d][\w. ]*", value) and yaml.safe_load(value) == value
    return value if is_safe else "'" + value.replace("'", "''") + "'"


def _pairs(node: yaml.Node | None) -> list[tuple[yaml.ScalarNode, yaml.Node]]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    return [(key, value) for key, value in pairs if isinstance(key, yaml.ScalarNode)]


def _get(node: yaml.Node | None, key: str) -> yaml.Node | None:
    return next((value for name, value in _pairs(node) if name.value == key), None)


def _text(node: yaml.Node | None, key: str) -> str:
    found = _get(node, key)
    return str(found.value) if isinstance(found, yaml.ScalarNode) else ""


def _items(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    found = _get(node, key)
    return list(found.value) if isinstance(found, yaml.SequenceNode) else []


def _walk(node: yaml.Node) -> Iterator[yaml.Node]:
    yield node
    children = [part for pair in _pairs(node) for part in pair]
    for child in node.value if isinstance(node, yaml.SequenceNode) else children:
        yield from _walk(child)
