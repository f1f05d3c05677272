"""Generates small estates of SQL models, and edits to them. DuckDB says which candidates are valid."""

from copy import deepcopy
from dataclasses import dataclass, field
from random import Random

import duckdb

TYPES = {"INTEGER": "int", "BIGINT": "int", "HUGEINT": "int", "VARCHAR": "text", "DATE": "date"}
RAW = {
    "raw_a": {"id": "int", "k": "int", "qty": "int", "tag": "text", "day": "date"},
    "raw_b": {"k": "int", "price": "int", "label": "text", "since": "date"},
    "raw_c": {"id": "int", "score": "int", "note": "text"},
}
NAMES = ["id", "k", "qty", "tag", "price", "label", "score", "total", "code", "size", "seen", "part"]

# Each is a template, the types of its arguments, and its own type.
SCALARS = [
    ("{0} + 1", ["int"], "int"),
    ("{0} * 2 - {1}", ["int", "int"], "int"),
    ("coalesce({0}, 0)", ["int"], "int"),
    ("case when {0} > 2 then {1} else 0 end", ["int", "int"], "int"),
    ("upper({0})", ["text"], "text"),
    ("length({0})", ["text"], "int"),
    ("year({0})", ["date"], "int"),
    ("abs({0})", ["int"], "int"),
    ("sum({0}) over (partition by {1})", ["int", "any"], "int"),
    ("rank() over (order by {0})", ["any"], "int"),
]
AGGREGATES = [
    ("sum({0})", ["int"], "int"),
    ("max({0})", ["int"], "int"),
    ("count(*)", [], "int"),
    ("count(distinct {0})", ["any"], "int"),
    ("min({0})", ["text"], "text"),
]
FILTERS = [
    ("{0} > 1", ["int"], None),
    ("{0} <= 3", ["int"], None),
    ("{0} is not null", ["any"], None),
    ("{0} <> 'b'", ["text"], None),
    ("{0} in (select k from raw_b where price > 1)", ["int"], None),
]


@dataclass
class Term:
    template: str
    # Each is the place of a table in FROM, and one of its columns.
    columns: list[tuple[int, str]]
    alias: str | None = None
    aggregate: bool = False

    @property
    def name(self):
        return self.alias or self.columns[0][1]


@dataclass
class Star:
    source: int
    exclude: list[str] = field(default_factory=list)


@dataclass
class Style:
    """All that can change without changing the result."""

    aliases: tuple[str, str] = ("a", "b")
    # None, "cte" or "subquery", around the whole query and around its first table.
    wrapped: str | None = None
    imported: str | None = None
    inner_name: str = "final"
    by_position: bool = False
    shouting: bool = False
    commented: bool = False


@dataclass
class Query:
    tables: list[str]
    items: list[Term | Star] = field(default_factory=list)
    qualified: bool = True
    join: str = "left"
    keys: tuple[str, str] | None = None
    using: bool = False
    filters: list[Term] = field(default_factory=list)
    grouped: bool = False
    distinct: bool = False
    # Keeps one row for each value of the first column, by the order of the rest.
    latest: list[str] = field(default_factory=list)
    union: "Query | None" = None
    union_all: bool = True
    style: Style = field(default_factory=Style)

    @property
    def reads(self):
        found = {*self.tables, *(self.union.reads if self.union else ())}
        return found | ({"raw_b"} if any("raw_b" in term.template for term in self.filters) else set())

    def sql(self):
        style, text = self.style, self._select()
        if self.union:
            text += f"\nunion{' all' if self.union_all else ''}\n{self.union._select()}"
        if style.wrapped == "cte":
            text = f"with {style.inner_name} as (\n{text}\n)\nselect * from {style.inner_name}"
        elif style.wrapped == "subquery":
            text = f"select * from ({text}) as {style.inner_name}"
        if style.imported == "cte":
            rest = ", " + text.removeprefix("with ") if text.startswith("with ") else "\n" + text
            text = f"with {style.inner_name}_source as (select * from {self.tables[0]}){rest}"
        if style.shouting:
            text = text.upper().replace("'B'", "'b'").replace(", ", " ,\n\t")
        return f"-- rewritten\n{text} /* end */" if style.commented else text

    def _select(self):
        first, second = self.style.aliases
        sources = {"cte": f"{self.style.inner_name}_source", "subquery": f"(select * from {self.tables[0]})"}
        items = ", ".join(map(self._item, self.items))
        text = f"select {'distinct ' * self.distinct}{items}"
        text += f"\nfrom {sources.get(self.style.imported, self.tables[0])} as {first}"
        if self.keys:
            left, right = self.keys
            condition = f"using ({left})" if self.using else f"on {first}.{left} = {second}.{right}"
            text += f"\n{self.join} join {self.tables[1]} as {second} {condition}"
        if self.filters:
            text += "\nwhere " + " and ".join(map(self._term, self.filters))
        if self.grouped:
            keys = [(place, item) for place, item in enumerate(self.items, 1) if not item.aggregate]
            spelled = [str(place) if self.style.by_position else self._term(item) for place, item in keys]
            text += f"\ngroup by {', '.join(spelled)}" if keys else ""
        if self.latest:
            key, *order = (f"{first}.{name}" for name in self.latest)
            text += f"\nqualify row_number() over (partition by {key} order by {', '.join(order)}) = 1"
        return text

    def _item(self, item):
        if isinstance(item, Star):
            return f"{self.style.aliases[item.source]}.*" + (
                f" exclude ({item.exclude[0]})" if item.exclude else ""
            )
        return self._term(item) + (f" as {item.alias}" if item.alias else "")

    def _term(self, term):
        prefixes = [f"{alias}." if self.qualified else "" for alias in self.style.aliases]
        return term.template.format(*(prefixes[source] + name for source, name in term.columns))


def raw_ddl():
    types = {"int": "integer", "text": "varchar", "date": "date"}
    lists = {table: ", ".join(f"{name} {types[kind]}" for name, kind in RAW[table].items()) for table in RAW}
    return "".join(f"create table {table} ({columns});\n" for table, columns in lists.items())


def fill(database, random):
    """Few distinct values, so that joins fan out and groups have several rows."""
    values = {
        "int": ["null", *"0112345"],
        "text": ["null", "'a'", "'b'", "'Cc'"],
        "date": ["null", "'2023-05-01'", "'2024-01-02'", "'2024-03-04'"],
    }
    database.execute(raw_ddl())
    for table, columns in RAW.items():
        rows = [", ".join(random.choice(values[kind]) for kind in columns.values()) for _ in range(9)]
        database.execute(f"insert into {table} values {', '.join(f'({row})' for row in rows + rows[:2])}")


class Estate:
    def __init__(self, seed, size=8):
        self.random = Random(seed)
        self.database = duckdb.connect(config={"threads": 1})
        fill(self.database, self.random)
        self.schemas = dict(RAW)
        self.models = {}
        while len(self.models) < size:
            self._try(f"m{len(self.models)}", self._query())

    def _try(self, name, query):
        try:
            described = self.database.execute(f"describe {query.sql()}").fetchall()
            columns = {column.lower(): TYPES[kind] for column, kind, *_ in described}
            if len(columns) == len(described) > 1 and not any(column.endswith("_1") for column in columns):
                self.database.execute(f"create table {name} as {query.sql()}")
                self.models[name], self.schemas[name] = query, columns
        except duckdb.Error:
            return

    def _table(self):
        names = list(self.schemas)
        return self.random.choice(names[-3:] if self.random.random() < 0.6 else names)

    def _query(self):
        random = self.random
        query = Query([self._table()], qualified=random.random() < 0.5, style=self.style())
        shape = random.choice(["plain", "join", "join", "group", "group", "union", "latest"])
        if shape == "union":
            return self._union(query)
        if shape == "join":
            query.tables.append(self._table())
            self.pick_keys(query)
            query.join = random.choice(["left", "left", "inner"])
        if shape == "latest":
            query.latest = random.sample(
                list(self.schemas[query.tables[0]]), len(self.schemas[query.tables[0]])
            )
        query.grouped = shape == "group"
        query.distinct = shape == "plain" and random.random() < 0.3
        if query.grouped:
            query.items = [self.copy(query), *(self.term(query, AGGREGATES) for _ in range(2))]
        elif random.random() < 0.5:
            excluded = random.sample(list(self.schemas[query.tables[0]]), random.randrange(2))
            query.items = [
                Star(0, excluded),
                *(self.term(query, SCALARS) for _ in range(random.randrange(3))),
            ]
        else:
            query.items = [
                self.copy(query),
                self.copy(query),
                self.term(query, SCALARS),
                self.term(query, SCALARS),
            ]
        query.filters = [self.term(query, FILTERS) for _ in range(random.choice([0, 0, 1, 2]))]
        return query

    def _union(self, query):
        kinds = list(self.schemas[query.tables[0]].values())
        alike = [name for name, columns in self.schemas.items() if list(columns.values()) == kinds]
        query.items, query.union_all = [Star(0)], self.random.random() < 0.7
        other = query.union = Query([self.random.choice(alike)], [Star(0)])
        if self.random.random() < 0.5:
            other.tables = [self._table()]
            other.items = [Term("{0}", [self._column(other, kind)]) for kind in kinds]
        return query

    def style(self):
        pick = self.random.choice
        aliases = pick([("a", "b"), ("b", "a"), ("t1", "t2")])
        wraps = [None, None, "cte", "subquery"]
        return Style(
            aliases, pick(wraps), pick(wraps), pick(["final", "step"]), *(pick([0, 1]) for _ in range(3))
        )

    def pick_keys(self, query):
        left, right = (
            [n for n, kind in self.schemas[table].items() if kind == "int"] or ["id"]
            for table in query.tables
        )
        shared = sorted(set(left) & set(right))
        query.using = bool(shared) and self.random.random() < 0.4
        key = self.random.choice(shared if query.using else left)
        # The first column is the key of a grouped model, which makes a left join keep its rows.
        query.keys = (key, key if query.using else self.random.choice([right[0], *right]))

    def _column(self, query, kind):
        source = self.random.randrange(len(query.tables))
        columns = self.schemas[query.tables[source]]
        return source, self.random.choice([n for n in columns if kind in ("any", columns[n])] or ["missing"])

    def copy(self, query):
        return Term("{0}", [self._column(query, "any")], self.random.choice([None, None, self.name()]))

    def term(self, query, templates):
        template, arguments, _ = self.random.choice(templates)
        columns = [self._column(query, kind) for kind in arguments]
        return Term(template, columns, self.name(), templates is AGGREGATES)

    def name(self):
        return self.random.choice(NAMES)

    def edited(self):
        """The models after one or two edits, and the names of those edits."""
        while True:
            models = deepcopy(self.models)
            edits = self.random.choices(EDITS, k=self.random.choice([1, 1, 2]))
            for edit in edits:
                name = self.random.choice(list(models))
                edit(self, models, name, models[name])
            if models != self.models:
                return models, [edit.__name__ for edit in edits]

    def refactored(self):
        models = deepcopy(self.models)
        for name in self.random.sample(list(models), 3):
            query = models[name]
            query.style = self.style()
            self.random.shuffle(query.filters)
            if isinstance(star := query.items[0], Star) and self.random.random() < 0.5:
                kept = (column for column in self.schemas[query.tables[0]] if column not in star.exclude)
                query.items[:1] = [Term(f"{query.style.aliases[0]}.{column}", [], column) for column in kept]
        return models


def _terms(query):
    return [item for item in query.items if isinstance(item, Term)]


def drop_column(estate, models, name, query):
    item = estate.random.choice(query.items)
    if isinstance(item, Star):
        item.exclude = [estate.random.choice(list(estate.schemas[query.tables[0]]))]
    elif len(query.items) > 1:
        query.items.remove(item)


def rename_column(estate, models, name, query):
    for term in _terms(query)[-1:]:
        term.alias = estate.random.choice(["renamed", estate.name()])


def rename_and_fix(estate, models, name, query):
    for term in _terms(query)[-1:]:
        old, term.alias = term.name, "renamed"
        for reader in models.values():
            for other in _terms(reader) + reader.filters:
                other.alias = other.name
                other.columns = [
                    (at, "renamed" if (reader.tables[at], c) == (name, old) else c) for at, c in other.columns
                ]


def add_column(estate, models, name, query):
    term = estate.term(query, AGGREGATES if query.grouped else SCALARS)
    query.items.insert(estate.random.randint(0, len(query.items)), term)


def add_plain_column(estate, models, name, query):
    query.items.append(estate.copy(query))


def change_expression(estate, models, name, query):
    for term in estate.random.sample(_terms(query), min(1, len(_terms(query)))):
        new = estate.term(query, AGGREGATES if term.aggregate else SCALARS)
        term.alias, term.template, term.columns = term.name, new.template, new.columns


def retype(estate, models, name, query):
    for term in _terms(query)[-1:]:
        term.alias, term.template = term.name, f"cast({term.template} as varchar)"


def change_filter(estate, models, name, query):
    query.filters[:1] = [estate.term(query, FILTERS) for _ in range(estate.random.randrange(3))]


def change_join(estate, models, name, query):
    if query.keys and estate.random.random() < 0.5:
        estate.pick_keys(query)
    query.join = "inner" if query.join == "left" and query.keys else "left"


def change_duplicates(estate, models, name, query):
    if query.union:
        query.union_all = not query.union_all
    elif query.latest:
        query.latest = []
    else:
        query.distinct = not query.distinct


def reorder(estate, models, name, query):
    estate.random.shuffle(query.items)


def delete_model(estate, models, name, query):
    del models[name]


EDITS = [
    drop_column, rename_column, rename_and_fix, add_column, add_plain_column, change_expression, retype,
    change_filter, change_join, change_duplicates, reorder, delete_model,
]  # fmt: skip
