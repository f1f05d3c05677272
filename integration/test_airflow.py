"""Airflow's scheduler runs SQL on Postgres, and its OpenLineage provider sends to `callisto serve`."""

import secrets
import shutil
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg2
import pytest

from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.doubles.git import Git
from callisto_dagster_tests.faults.tables import contents
from callisto_dagster_tests.programs import free_port, is_listening, wait_for
from integration.conftest import CALLISTO

HERE = Path(__file__).parent
AIRFLOW = HERE.parent / ".integration" / "airflow" / "bin" / "airflow"
PASSWORD, TOKEN = "password-of-the-warehouse", "token-of-the-server"
ORDERS = (HERE / "dags" / "sql" / "orders.sql").read_text()
RENAMED = ORDERS.replace("country, amount", "country, amount as total")
RAW = """
    create schema raw; create schema staging; create schema mart;
    create table raw.orders (id int, country text, amount numeric);
    insert into raw.orders values (1, 'DE', 10), (2, 'DE', 5), (3, 'FR', 7)"""


class Airflow:
    def __init__(self, programs, callisto_port):
        self._programs, self._postgres, api = programs, programs.start_postgres("airflow"), free_port()
        self.dags = shutil.copytree(HERE / "dags", programs.folder / "dags")
        self.query("postgres", "create database shop")
        self.query("shop", RAW)
        database = f"airflow:{PASSWORD}@127.0.0.1:{self._postgres}"
        self._variables = {
            "AIRFLOW_HOME": str(programs.folder / "airflow"),
            "AIRFLOW_CONN_WAREHOUSE": f"postgres://{database}/shop",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"postgresql+psycopg2://{database}/postgres",
            "AIRFLOW__CORE__DAGS_FOLDER": str(self.dags),
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__PARALLELISM": "1",
            "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{api}",
            "AIRFLOW__API_AUTH__JWT_SECRET": secrets.token_hex(32),
            # On a busy machine the provider would give up on an event after ten seconds.
            "AIRFLOW__OPENLINEAGE__EXECUTION_TIMEOUT": "120",
            "OPENLINEAGE_URL": f"http://127.0.0.1:{callisto_port}",
            "OPENLINEAGE_API_KEY": TOKEN,
        }
        self._finish("db", "migrate")
        self._finish("dags", "reserialize")
        self.servers = [self._start("api-server", "--host", "127.0.0.1", "--port", api, "--workers", 1)]
        wait_for("Airflow's API", lambda: is_listening(api), *self.servers)
        # Its log server would listen on every address.
        self.servers.append(self._start("scheduler", "--skip-serve-logs"))

    def run_dag(self, run):
        """Returns the state in which the run ends."""
        self._finish("dags", "trigger", "shop", "--run-id", run)
        ended = f"select state from dag_run where run_id = '{run}' and end_date is not null"
        return wait_for(f"the run {run}", lambda: self.query("postgres", ended), *self.servers)[0][0]

    def query(self, database, sql):
        with closing(
            psycopg2.connect(host="127.0.0.1", port=self._postgres, user="airflow", dbname=database)
        ) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(sql)
            return cursor.description and cursor.fetchall()

    def _start(self, *arguments):
        return self._programs.start("airflow", AIRFLOW, *arguments, variables=self._variables)

    def _finish(self, *arguments):
        assert self._start(*arguments).wait() == 0, "see airflow.log"


@pytest.fixture(scope="module")
def callisto(machine):
    return machine("callisto", "airflow")


@pytest.fixture(scope="module")
def airflow(programs, callisto):
    """After one good run, all of whose events are in the store."""
    port, variables = free_port(), callisto.variables | {"CALLISTO_WRITE_TOKEN": TOKEN}
    server = programs.start("callisto", CALLISTO, "serve", "--port", port, variables=variables)
    wait_for("callisto serve", lambda: is_listening(port), server)
    started = Airflow(programs, port)
    assert started.run_dag("first") == "success"
    refresh_until(callisto, "COMPLETE")
    return started


def runs(callisto):
    return Counter((run["job"]["name"], run["state"]) for run in callisto.json("runs")["runs"])


def refresh_until(callisto, state):
    """Airflow sends the end of a run some time after it has recorded it."""

    def has_arrived():
        callisto.output("refresh")
        return {("shop", state), ("shop.revenue", state)} <= set(runs(callisto))

    wait_for(f"the events of a run that ends in {state}", has_arrived)


def test_every_event_is_taken_and_none_brings_the_password(airflow, callisto):
    assert airflow.query("shop", "select * from mart.revenue order by 1") == [("DE", 15), ("FR", 7)]
    assert callisto.json("status")["rejected"] == 0
    assert [runs(callisto)[job, "COMPLETE"] for job in ("shop", "shop.orders", "shop.revenue")] == [1, 1, 1]
    assert PASSWORD not in str(contents(open_workspace(callisto.folder / "callisto.toml", callisto.store)))


def test_a_column_is_followed_through_both_tasks(airflow, callisto):
    edges = callisto.json("trace", "raw.orders", "--column", "amount")["edges"]
    reached = {(e["to"]["name"], e["to"]["column"], e["job"]["name"]) for e in edges if e["to"]["column"]}
    assert reached == {
        ("shop.staging.orders", "amount", "shop.orders"),
        ("shop.mart.revenue", "revenue", "shop.revenue"),
    }


def test_the_break_that_the_report_foretells_is_the_one_that_postgres_raises(airflow, callisto):
    # The reader is not in this repository, so only Airflow's events can tell of it.
    git = Git(callisto.folder / "pipelines.git")
    git.commit("main", {"dags/sql/orders.sql": ORDERS})
    git.commit("rename", {"dags/sql/orders.sql": RENAMED}, start="main")
    git.commit("comment", {"dags/sql/orders.sql": f"-- One row for each order.\n{ORDERS}"}, start="main")
    harmless, report = (
        callisto.json("impact", "--repo", git.folder, "--base", "main", "--head", head)
        for head in ("comment", "rename")
    )
    failing = {impact["dataset"]["name"] for impact in report["impacts"] if impact["effect"] == "fails"}
    assert (harmless["verdict"], report["verdict"], failing) == ("safe", "breaks", {"shop.mart.revenue"})

    (airflow.dags / "sql" / "orders.sql").write_text(RENAMED)
    assert airflow.run_dag("renamed") == "failed"
    refresh_until(callisto, "FAIL")
    assert runs(callisto)["shop.orders", "COMPLETE"] == 2
    versions = callisto.json("compare", "shop.orders")
    assert (versions["before"]["version"], versions["after"]["version"]) == (1, 2)
