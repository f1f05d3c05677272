"""Our reading of SQLMesh, Alembic and Django against the tools themselves, which have a venv of their own."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
import sqlglot
from sqlglot import exp

from callisto_dagster import sql
from callisto_dagster.model.code import DeclaredColumn, ReadOptions
from callisto_dagster.model.traversal import postorder
from callisto_dagster.readers.reader import RepositoryReader
from callisto_dagster.sources.hosts.git.files import FolderTree

HERE = Path(__file__).parent
TOOLS = HERE.parent / ".integration" / "projects" / "bin"
INTERVAL = {"start_date": "DATE '2024-01-01'", "end_date": "DATE '2024-01-03'"}


def run(folder, program, *arguments, **env):
    env |= {"PATH": os.environ["PATH"], "HOME": str(folder), "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true"}
    finished = subprocess.run(
        [TOOLS / program, *arguments], cwd=folder, env=env, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr


def bound(folder):
    """Binds all that the folder defines, in order. Gives each table's columns, and each model's SQL."""
    known, queries = {}, {}

    def columns_of(name):
        return [DeclaredColumn(one.name) for one in known[name].columns]

    with RepositoryReader(ReadOptions()) as reader:
        code = reader.read(FolderTree(folder))
        found = code.definitions
        ids = sorted(found, key=lambda id: found[id].sequence or 0)
        for id in postorder(ids, lambda id: [code.builder(name).id for name in found[id].depends_on]):
            one, rendering = found[id], code.render(found[id], columns_of)
            assert (rendering.unreadable, rendering.broken) == (None, None)
            if one.kind == "seed":
                known[one.target] = sql.declare(one.target, [(c.name, c.type) for c in one.columns])
                continue
            result = sql.bind(sql.parse(rendering.variants[0].sql, one.dialect), known.get, target=one.target)
            assert (id, result.errors, result.blind_spots) == (id, [], [])
            known |= result.relations
            if one.materialization in ("table", "view", "incremental"):
                queries[one.target] = rendering.variants[0].sql
    return {
        name: [one.name for one in table.columns] for name, table in known.items() if not table.gone
    }, queries


def test_sqlmesh_builds_the_same_columns_and_rows(tmp_path):
    folder = shutil.copytree(HERE / "mesh", tmp_path / "mesh")
    columns, queries = bound(folder)
    run(folder, "sqlmesh", "plan", "--auto-apply", "--no-prompts", "--execution-time", "2024-01-04")
    with duckdb.connect(folder / "db.duckdb") as database:
        listed = database.sql(
            "select table_schema || '.' || table_name, list(column_name order by ordinal_position) "
            "from information_schema.columns where table_schema not like 'sqlmesh%' group by all"
        )
        assert columns == dict(listed.fetchall())
        assert len(queries) == len(columns) - 2  # all but the seed, and the dimension with its timestamps
        for name, query in queries.items():
            tree = exp.replace_placeholders(
                sqlglot.parse_one(query, "duckdb"),
                **{key: sqlglot.parse_one(day) for key, day in INTERVAL.items()},
            )
            ours, theirs = (database.sql(one).fetchall() for one in (tree.sql("duckdb"), f"from {name}"))
            assert theirs and sorted(ours, key=str) == sorted(theirs, key=str), name


@pytest.mark.parametrize(
    "command",
    [("alembic", "upgrade", "head"), ("django-admin", "migrate", "--pythonpath=.", "--settings=settings")],
    ids=["alembic", "django"],
)
def test_migrations_leave_the_same_tables(tmp_path, command):
    folder = shutil.copytree(HERE / "migrations" / command[0].removesuffix("-admin"), tmp_path / "app")
    columns, _ = bound(folder)
    run(folder, *command)
    with closing(sqlite3.connect(folder / "app.db")) as database:
        rows = database.execute(
            "select t.name, c.name from sqlite_master t, pragma_table_info(t.name) c where t.type = 'table' "
            "and t.name not in ('alembic_version', 'django_migrations', 'sqlite_sequence')"
        )
        assert {(table, name) for table, names in columns.items() for name in names} == set(rows)
