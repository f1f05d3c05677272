"""A warehouse and a code host that are neither Snowflake nor GitHub, behind the same services."""

from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from callisto_dagster.model.config.root import Config
from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.model.tables import snowflake as raw
from callisto_dagster.model.tables.reports import PullRequestRow
from callisto_dagster.services.connections import Connections
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.review.pull_requests import review_pull_request
from callisto_dagster.services.steps import snowflake
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.hosts.host import Comment, PullRequest
from callisto_dagster.sources.warehouses.warehouse import AccountRead
from callisto_dagster_tests.readers.trees import Files

BASE, HEAD = "a" * 40, "b" * 40
NOW = datetime(2026, 1, 1, tzinfo=UTC)
READER = {"totals.sql": "create table totals as select amount from orders"}
TREES = {
    BASE: Files(READER | {"orders.sql": "create table orders as select 1 as amount"}),
    HEAD: Files(READER | {"orders.sql": "create table orders as select 1 as total"}),
}


class MemoryHost:
    repository, login = "acme/pipelines", "callisto"

    def __init__(self):
        self.posted = []

    def pull(self, number):
        row = PullRequestRow(
            repository=self.repository, number=number, head_commit=HEAD, is_head=True, title="Rename",
            url="https://host.example/1", author="ada", state="open", draft=False, base_branch="main",
            head_branch="rename", merge_commit=None, test_merge_commits=[], created_at=NOW, updated_at=NOW,
            merged_at=None,
        )  # fmt: skip
        return PullRequest(row, BASE)

    def merge_points(self, pull):
        return BASE, BASE

    def trees(self):
        return nullcontext(TREES.get)

    def files_url(self, pull):
        return "https://host.example/files"

    def comments(self, number):
        return iter(self.posted)

    def post_comment(self, number, body):
        self.posted.append(Comment(len(self.posted), "https://host.example/comment", body, self.login))
        return self.posted[-1]


class MemoryWarehouse:
    def read(self, job):
        job.logged_in()
        tables = job.tables
        gone = tables.put_tables(pl.DataFrame([raw_row(raw.TABLES, name="db.s.orders", kind="table")]), True)
        tables.put_columns(
            pl.DataFrame([raw_row(raw.COLUMNS, name="db.s.orders", column="id", position=1)]), gone
        )
        return AccountRead(["memory://other"], ["No history is kept."], [])


def raw_row(table, **values):
    return {column.name: None for column in table.columns} | values


class MemoryConnections(Connections):
    def __init__(self):
        self.host = MemoryHost()

    def missing_login(self, config):
        return None

    def code_hosts(self, config, folder=None, deadline=None):
        return lambda repository: self.host

    def warehouse(self, account):
        return MemoryWarehouse()


def test_a_pull_request_on_another_host_gets_one_comment():
    workspace = replace(open_workspace(), connections=MemoryConnections())
    reviews = [review_pull_request(workspace, "acme/pipelines#1", post=True) for _ in range(2)]
    assert [(one.report.verdict, one.row.delivery) for one in reviews] == [
        ("breaks", "posted"),
        ("breaks", "unchanged"),
    ]
    (comment,) = workspace.connections.host.posted
    assert "https://host.example/files/totals.sql" in comment.body


def test_another_warehouse_fills_the_raw_tables():
    config = Config(snowflake=(SnowflakeAccount("acme"),))
    workspace = replace(open_workspace(), config=config, connections=MemoryConnections())
    outcome = run_step(workspace, snowflake.STEP)
    assert (outcome.problems, outcome.facts) == ([], {"tables": 1, "columns": 1})
    assert [(row.name, row.column) for row in workspace.store.rows(raw.COLUMNS)] == [("db.s.orders", "id")]
    (account,) = workspace.store.rows(raw.ACCOUNTS)
    assert (account.aliases, account.gaps) == (["memory://other"], ["No history is kept."])
