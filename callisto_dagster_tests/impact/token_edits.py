"""Changes one token at a time in pipeline files, and checks each `safe` against a rule or against DuckDB.

    python -m callisto_dagster_tests.impact.token_edits SEED COUNT

The estate is built here with plain Jinja, which shares no code with Callisto's reader, once for each
setting that its templates ask about.
"""

import csv
import random
import re
import sys
import tempfile
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from posixpath import normpath

import duckdb
import jinja2
import yaml

from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.impact.scoring import Files

MARKED = tomllib.loads(Path(__file__).with_name("token_estate.toml").read_text(encoding="utf-8"))
FILES = {path: re.sub("[«»]", "", text) for path, text in MARKED.items()}
BUILT = ("dbt/", "shared_", "sql/busy_days.sql")
TOKEN = re.compile(r"\w+|<>|[<>=]=|\S")
OPPOSITES = ["= <>", "> <", ">= <=", "== !=", "+ -", "* /", "and or", "left inner", "sum max", "true false"]
SWAPS = {a: b for pair in map(str.split, OPPOSITES) for a, b in (pair, pair[::-1])}
SETTINGS = [{}, {"gross": True}, {"with_quays": True}, {"target": "ci"}]
RAW = """
create schema raw; create schema ops;
create table raw.trips as
select i as trip_id, ['North', 'south', 'east'][i % 3 + 1] as port, i % 11 + i // 20 as fare, i % 4 as seats,
    (i * i) % 23 as day, ['void', 'late', 'ok', 'ok', 'ok'][i % 5 + 1] as status
from range(60) t(i);
create table raw.ports as
select ['north', 'south', 'south', 'east', 'east', 'east'][i + 1] as port, i as depth from range(6) t(i);
"""


@dataclass(frozen=True)
class Edit:
    path: str
    start: int
    old: str
    new: str

    @property
    def files(self):
        text = FILES[self.path]
        return FILES | {self.path: text[: self.start] + self.new + text[self.start + len(self.old) :]}

    @property
    def is_covered_by_a_rule(self):
        pieces = re.split("[«»]", MARKED[self.path])
        marks = "".join(str(at % 2) * len(piece) for at, piece in enumerate(pieces))
        return marks[self.start] == "1"

    def __str__(self):
        text = FILES[self.path]
        before, after = text[: self.start][-25:], text[self.start + len(self.old) :][:25]
        return f"{self.path}: {before + '[' + self.old + ' -> ' + self.new + ']' + after!r}"


def edits(seed):
    """Every token once, in a random order, each replaced, dropped or doubled."""
    chance = random.Random(seed)
    places = [(path, token) for path, text in FILES.items() for token in TOKEN.finditer(text)]
    for path, token in chance.sample(places, len(places)):
        old, words = token[0], re.findall(r"\w+", FILES[path])
        others = (
            [str(int(old) + 1)]
            if old.isdigit()
            else [f"{old}x", chance.choice(words)]
            if old.isidentifier()
            else []
        )
        new = chance.choice(
            [*[SWAPS[old]] * 4, ""] if old in SWAPS else [*others, *others, "", f"{old} {old}"]
        )
        if new != old:
            yield Edit(path, token.start(), old, new)


class Project:
    """As much of dbt as the estate uses."""

    def __init__(self, files, setting):
        self.files, self.setting = files, setting
        self.project = yaml.safe_load(files["dbt/dbt_project.yml"])
        (self.output,) = yaml.safe_load(files["dbt/profiles.yml"])[self.project["profile"]][
            "outputs"
        ].values()
        documents = [yaml.safe_load(text) for text in self.under("model-paths", ".yml").values()]
        self.described = {m["name"]: m.get("config", {}) for d in documents for m in d.get("models", ())}
        self.sources = {
            (
                source["name"],
                table["name"],
            ): f"{source.get('schema', source['name'])}.{table.get('identifier', table['name'])}"
            for document in documents
            for source in document.get("sources", ())
            for table in source["tables"]
        }
        self.models = {PurePosixPath(path).stem: path for path in self.under("model-paths", ".sql")}
        self.macros = "".join(self.under("macro-paths", ".sql").values())
        self.database, self.tables, self.configs = duckdb.connect(config={"threads": 1}), {}, {}
        self.database.execute(RAW + "create schema core")
        header, *rows = csv.reader(files["dbt/seeds/levies.csv"].splitlines())
        values = ", ".join(f"('{port}', {levy or 'null'})" for port, levy in rows)
        self.database.execute(f"create table core.levies as from (values {values}) t({', '.join(header)})")
        self.tables["levies"] = "core.levies"

    def under(self, key, suffix):
        folders = tuple(normpath(f"dbt/{folder}") + "/" for folder in self.project.get(key, [key[:-6] + "s"]))
        return {
            path: text
            for path, text in self.files.items()
            if path.startswith(folders) and path.endswith(suffix)
        }

    def render(self, text, config, this="", is_incremental=False):
        variables = self.project.get("vars", {}) | self.setting
        blocks = "".join(re.findall(r"(?s)\{% macro.*?endmacro %\}", self.macros))
        return (
            jinja2.Environment()
            .from_string(blocks + text)
            .render(
                ref=self.build,
                source=lambda *name: self.sources[name],
                var=lambda name, *default: variables.get(name, *default) if default else variables[name],
                config=lambda **given: config.update(given) or "",
                target={"name": self.setting.get("target", "prod")},
                is_incremental=lambda: is_incremental,
                this=this,
            )
        )

    def build(self, name):
        if name not in self.tables:
            path = self.models[name]
            folders = (self.project.get("models") or {}).get(self.project["name"]) or {}
            config = {
                key.lstrip("+"): value for key, value in (folders.get(path.split("/")[-2]) or {}).items()
            }
            config |= self.described.get(name, {})
            sql = self.render(self.files[path], config)
            schema = "_".join(filter(None, [self.output.get("schema", "main"), config.get("schema")]))
            table = self.tables[name] = f"{schema}.{config.get('alias') or name}"
            if config.get("enabled", True):
                self.database.execute(f"create schema if not exists {schema}; create table {table} as {sql}")
                if config.get("materialized") == "incremental":
                    self.database.execute(
                        f"insert into {table} {self.render(self.files[path], {}, table, True)}"
                    )
                    self.configs[name] = config.get("unique_key"), config.get("incremental_strategy")
                self.database.execute(self.render(config.get("post_hook", ""), {}, table))
        return self.tables[name]

    def results(self):
        for name in self.models:
            self.build(name)
        self.database.execute(self.files["sql/busy_days.sql"])
        names = self.database.sql("select schema_name || '.' || table_name from duckdb_tables()").fetchall()
        found = {name: self.database.table(name) for (name,) in names}
        return {name: (table.columns, table.fetchall()) for name, table in found.items()}, self.configs


def build(files):
    return [Project(files, setting).results() for setting in SETTINGS]


def keeps_its_data(before, files):
    """A new table or column is allowed."""
    try:
        after = build(files)
    except Exception:
        return False
    for (tables, configs), (new_tables, new_configs) in zip(before, after, strict=True):
        for name, (columns, rows) in tables.items():
            new_columns, new_rows = new_tables.get(name, ((), ()))
            if configs != new_configs or not set(columns) <= set(new_columns):
                return False
            if Counter(rows) != Counter(
                tuple(row[new_columns.index(c)] for c in columns) for row in new_rows
            ):
                return False
    return True


def check(workspace, seed, count):
    """How many edits got each verdict, and those that were called `safe` and are not."""
    before, verdicts, wrong = build(FILES), Counter(), []
    for edit in list(edits(seed))[:count]:
        verdict = review(workspace, Proposal(base=Files(FILES), head=Files(edit.files))).verdict
        verdicts[verdict] += 1
        is_proved = edit.is_covered_by_a_rule or verdict != "safe"
        if not (is_proved or (edit.path.startswith(BUILT) and keeps_its_data(before, edit.files))):
            wrong.append(str(edit))
    return verdicts, wrong


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        counts, mistakes = check(open_workspace(home=home), *map(int, sys.argv[1:]))
    print(*mistakes, f"{counts.total()} edits: {dict(counts)}; wrongly safe: {len(mistakes)}", sep="\n")
