"""A second opinion: builds base and head in DuckDB, and compares what happened with the report.

For a long run: `python -m callisto_dagster_tests.impact.oracle FIRST_SEED ESTATES`.
"""

import sys
import tempfile
from collections import Counter

import duckdb

from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.impact.estates import Estate, raw_ddl
from callisto_dagster_tests.impact.scoring import Files, Outcome, Score

EDITS_PER_ESTATE = 10
REFACTORS_PER_ESTATE = 2


class DataDependentError(Exception):
    """A statement that binds and then trips over a value. No analysis without data could foresee it."""


def _contents(database, name):
    """Each column's type and multiset of values."""
    result = database.execute(f"select * from {name}")
    described, rows = result.description, result.fetchall()
    return {c[0].lower(): (str(c[1]), Counter(row[at] for row in rows)) for at, c in enumerate(described)}


def what_happens(estate, models):
    database, outcome = estate.database, Outcome()
    before = {name: _contents(database, name) for name in estate.models}
    database.execute("create or replace schema head; set search_path = 'head,main'")
    try:
        missing = set(estate.models) - set(models)
        outcome.affected |= {(name, column) for name in missing for column in before[name]}
        unbuilt = set()
        for name, query in models.items():
            after = {} if query.reads & unbuilt else _build(database, name, query, missing)
            if after is None:
                outcome.failing.add(name)
            if not after:
                unbuilt.add(name)
            outcome.affected |= {
                (name, c) for c, held in before[name].items() if (after or {}).get(c) != held
            }
    finally:
        database.execute("set search_path = 'main'; drop schema head cascade")
    return outcome, before


def _build(database, name, query, missing):
    if query.reads & missing:
        return None
    try:
        database.execute(f"create table head.{name} as {query.sql()}")
    except duckdb.ConversionException as error:
        raise DataDependentError from error
    except duckdb.Error:
        return None
    return _contents(database, f"head.{name}")


def _files(models):
    return Files(
        {"raw.sql": raw_ddl()} | {f"models/{name}.sql": query.sql() for name, query in models.items()}
    )


def check(workspace, seed, score):
    """Adds one estate's edits and refactors to the score."""
    estate = Estate(seed)
    base = _files(estate.models)
    edits = [estate.edited() for _ in range(EDITS_PER_ESTATE)]
    refactors = [(estate.refactored(), ["refactor"]) for _ in range(REFACTORS_PER_ESTATE)]
    for place, (models, kinds) in enumerate(edits + refactors):
        try:
            truth, columns = what_happens(estate, models)
        except DataDependentError:
            continue
        report = review(workspace, Proposal(base=base, head=_files(models), dialect="duckdb"))
        score.add(
            f"seed {seed}, edit {place} ({', '.join(kinds)})", truth, report, columns, kinds == ["refactor"]
        )


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    total = Score()
    with tempfile.TemporaryDirectory() as home:
        for seed in range(first, first + count):
            check(open_workspace(home=home), seed, total)
    print(total, *total.mistakes, sep="\n")
