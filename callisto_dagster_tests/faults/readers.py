"""Our readers as the fuzzer calls them. Each may refuse its input in plain words, and must not crash."""

import json
from contextlib import suppress
from functools import cache

from callisto_dagster.model.config.load import parse_config
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import ConfigError
from callisto_dagster.sample.folder import write_sample
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sql import bind, parse
from callisto_dagster.store.store import Store
from callisto_dagster_tests.events import write_lines
from callisto_dagster_tests.faults.mutants import rich_event
from callisto_dagster_tests.sql.estate import KNOWN, cases


def good_events(folder):
    write_sample(folder)
    lines = (line for file in sorted(folder.glob("events/*")) for line in file.read_text().splitlines()[-40:])
    return [*map(json.loads, lines), *[rich_event()] * 10]


@cache
def good_statements():
    return [case.values[:2] for name in ("queries", "statements", "errors") for case in cases(name)]


def refresh_over(events, folder):
    workspace = Workspace(Config(), Store(folder / "home"))
    ingest(workspace, [write_lines(folder / "events.jsonl", events)])
    return workspace


def read_configs(texts):
    for text in texts:
        with suppress(ConfigError):
            parse_config(text, "callisto.toml")


def bind_all(statements):
    for dialect, sql in statements:
        script = parse(sql, dialect)
        script.tables()
        bind(script, KNOWN.get, target="filled", explain=True)
