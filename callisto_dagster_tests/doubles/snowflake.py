"""Snowflake on loopback: fakesnow's server, plus ACCOUNT_USAGE, grants, SHOW and the table functions.

The real connector talks to it. It checks our SQL only against our own reading of Snowflake's reference.
"""

import csv
import gzip
import json
import logging
import re
import socket
import threading
import warnings
from contextlib import contextmanager
from datetime import datetime

import pytest

from callisto_dagster_tests.doubles.snowflake_views import ACCOUNT_USAGE, OTHERS

ROLES = frozenset(role for role, _ in ACCOUNT_USAGE.values())

_TYPES = {"": "varchar", "int": "bigint", "float": "double", "time": "timestamptz", "json": "json"}
_COLUMNS = {name: columns for name, (_, columns) in ACCOUNT_USAGE.items()} | OTHERS
_IDENTITY = {
    "warehouse": "META",
    "organization_name": "ACME",
    "account_name": "PROD",
    "account": "XY12345",
    "region": "AWS_US_EAST_2",
}
_RECENT_QUERIES = r"table\(\S+\.query_history\(.*?start => (\S+), .*?end => (\S+), result_limit => (\d+)\)\)"


class SnowflakeDouble:
    """The account acme-prod. Tests set its public fields, and `insert` rows into its views."""

    def __init__(self, url, database):
        self.url = url
        self._duck = database.duck_conn.cursor()
        self._connection = database.connect("SNOWFLAKE", "ACCOUNT_USAGE")
        for name, columns in _COLUMNS.items():
            parts = (column.strip().partition(" ") for column in columns.split(","))
            listed = ", ".join(f'"{column.upper()}" {_TYPES[kind]}' for column, _, kind in parts)
            self._duck.execute(f"create table SNOWFLAKE.ACCOUNT_USAGE.{name.upper()} ({listed})")
        self.reset()

    def reset(self):
        # The database roles that are granted.
        self.roles = set(ROLES)
        # A statement that matches one of these patterns is refused with that (error number, message).
        self.refusals = {}
        self.login_error = None
        self.logins = []
        self.statements = []
        self.bytes_assigned = 0
        for name in _COLUMNS:
            self._duck.execute(f"delete from SNOWFLAKE.ACCOUNT_USAGE.{name}")
        self.insert("warehouses", name="META", size="X-Small", auto_suspend=60)

    @property
    def config(self):
        """An entry with which every refresh reads the account. More keys may be written after it."""
        return self.login_config + "interval_minutes = 0\nobjects_interval_minutes = 0\n"

    @property
    def login_config(self):
        """The `[[snowflake]]` entry that reaches this server."""
        keys = {
            "account": "acme-prod",
            "user": "CALLISTO",
            "role": "CALLISTO",
            "warehouse": "META",
            "url": self.url,
        }
        return "[[snowflake]]\n" + "".join(f'{key} = "{value}"\n' for key, value in keys.items())

    def insert(self, view, **values):
        """Adds a row to a view. Lists and dicts become JSON, and columns that are left out are null."""
        cells = [json.dumps(value) if isinstance(value, list | dict) else value for value in values.values()]
        names = ", ".join(f'"{name.upper()}"' for name in values)
        marks = ", ".join("?" * len(cells))
        self._duck.execute(f"insert into SNOWFLAKE.ACCOUNT_USAGE.{view} ({names}) values ({marks})", cells)

    def load(self, folder, shift):
        """Fills the views from exported CSV files, with every time moved on by `shift`."""
        for file in folder.glob("*.csv"):
            with file.open(encoding="utf-8", newline="") as stream:
                for row in csv.DictReader(stream):
                    self.insert(
                        file.stem, **{name: _moved(cell, shift) for name, cell in row.items() if cell}
                    )

    def execute(self, sql):
        """Runs Snowflake SQL as an administrator: to create tables, or to change rows of the views."""
        self._connection.cursor().execute(sql)

    def replace_view(self, view, query):
        """Makes a view give the rows of a DuckDB query, for as long as this server runs."""
        self._duck.execute(f"drop table SNOWFLAKE.ACCOUNT_USAGE.{view}")
        self._duck.execute(f"create view SNOWFLAKE.ACCOUNT_USAGE.{view} as {query}")

    def refusal(self, sql):
        for pattern, refusal in self.refusals.items():
            if re.search(pattern, sql, re.IGNORECASE):
                return refusal
        for view in re.finditer(r"snowflake\.account_usage\.(\w+)", sql):
            if ACCOUNT_USAGE[view[1]][0] not in self.roles:
                missing = f"Object '{view[0].upper()}' does not exist or not authorized."
                return 2003, f"SQL compilation error:\n{missing}"
        return None

    def rewrite(self, sql):
        """The statement in terms that fakesnow has."""
        if sql.startswith("explain using json"):
            plan = json.dumps({"GlobalStats": {"bytesAssigned": self.bytes_assigned}, "Operations": [[]]})
            return f"select '{plan}' as \"content\""
        usage = "snowflake.account_usage"
        shown = sql.removeprefix("show ").removesuffix(" in account").replace(" ", "_")
        if shown in OTHERS:
            return f"select * from {usage}.{shown}"
        sql = re.sub(r"hash_agg\(\*\)(::varchar as digest from \S+\.(\w+))", _hash_of_rows, sql)
        sql = re.sub(
            r"table\(get_query_operator_stats\((.*)\)\)", rf"{usage}.operator_stats where query_id = \1", sql
        )
        sql = re.sub(
            _RECENT_QUERIES,
            lambda call: (
                f"(select * exclude (rows_updated, rows_deleted) from {usage}.query_history "
                f"where end_time between {call[1]} and {call[2]} order by end_time desc limit {call[3]})"
            ).replace("timestamp_ltz", "timestamp_tz"),
            sql,
        )
        return re.sub(rf"current_({'|'.join(_IDENTITY)})\(\)", lambda call: f"'{_IDENTITY[call[1]]}'", sql)

    async def serve(self, scope, receive, send):
        from fakesnow.server import app
        from starlette.requests import Request
        from starlette.responses import JSONResponse

        request = Request(scope, receive)
        body, refusal = await request.body(), None
        if request.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        if scope["path"].endswith("login-request"):
            self.logins.append(json.loads(body)["data"])
            refusal = self.login_error
        elif scope["path"].endswith("query-request"):
            query = json.loads(body)
            self.statements.append(query["sqlText"])
            refusal = self.refusal(query["sqlText"])
            body = json.dumps(query | {"sqlText": self.rewrite(query["sqlText"])}).encode()

        async def replay():
            return {"type": "http.request", "body": body}

        headers = [header for header in scope["headers"] if header[0] != b"content-encoding"]
        answer = refusal and JSONResponse(
            {"success": False, "code": f"{refusal[0]:06d}", "message": refusal[1], "data": {}}
        )
        await (answer or app)(scope | {"headers": headers}, replay, send)


def _hash_of_rows(call):
    names = (column.split()[0].upper() for column in _COLUMNS[call[2]].split(","))
    row = " || '|' || ".join(f"coalesce(\"{name}\"::varchar, '')" for name in names)
    return f"md5(coalesce(listagg({row}, '/'), '')){call[1]}"


def _moved(cell, shift):
    try:
        return datetime.strptime(cell, "%Y-%m-%d %H:%M:%S.%f %z") + shift
    except ValueError:
        return cell


@contextmanager
def serving():
    import uvicorn
    from fakesnow.server import shared_fs

    logging.getLogger("fakesnow.server").setLevel(logging.ERROR)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        double = SnowflakeDouble(f"http://127.0.0.1:{listener.getsockname()[1]}", shared_fs)
        server = uvicorn.Server(
            uvicorn.Config(double.serve, interface="asgi3", lifespan="off", log_level="error")
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        yield double
        server.should_exit = True
        thread.join()


@pytest.fixture(scope="session")
def snowflake_server():
    with serving() as double:
        yield double


@pytest.fixture(scope="session")
def private_key():
    from cryptography.hazmat.primitives.asymmetric import rsa

    return rsa.generate_private_key(65537, 2048)


@pytest.fixture
def snowflake(snowflake_server, private_key, monkeypatch):
    """An empty account with every grant, and a key to it in the environment.

    Write `snowflake.config` into callisto.toml, and add rows with `snowflake.insert("query_history", ...)`.
    """
    from cryptography.hazmat.primitives import serialization as keys

    pem = private_key.private_bytes(keys.Encoding.PEM, keys.PrivateFormat.PKCS8, keys.NoEncryption())
    monkeypatch.setenv("SNOWFLAKE_PRIVATE_KEY", pem.decode())
    warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
    snowflake_server.reset()
    return snowflake_server
