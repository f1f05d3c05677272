"""The sample's last days, dealt at random into waves that arrive one after another."""

import csv
import json
import os
import random
import shutil
from collections import defaultdict
from datetime import datetime, timedelta
from pathlib import Path

import fastavro

from callisto_dagster.sample.folder import write_sample
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.events import dataset, event, write_lines

CONFIG = """
[events]
paths = ["events"]
[[snowflake]]
account = "acme-prod"
exports = "snowflake"
[[avro]]
path = "lake"
namespace = "s3://acme-lake"
[catalog]
registry = "consumers.yml"
"""
REPOSITORY = '[[repositories]]\nname = "acme/pipelines"\npath = "repo"\n'
_TIME_COLUMNS = ("END_TIME", "LAST_LOAD_TIME")


class Estate:
    """`deliver(n)` puts wave n where the config looks. An event, query or load is in exactly one wave."""

    def __init__(self, folder, waves, seed=0, days=2, repository=False):
        self.folder, self.waves, self._random = folder, range(waves), random.Random(seed)
        sample = folder / "sample"
        write_sample(sample)
        self._deal_events(sample / "events", days)
        self._deal_exports(sample / "snowflake")
        self._deal_lake(sample / "lake")
        shutil.move(sample / "consumers.yml", folder)
        if repository:
            shutil.move(sample / "repo", folder)
        (folder / "callisto.toml").write_text(CONFIG + REPOSITORY * repository)

    def open(self, home):
        return open_workspace(self.folder / "callisto.toml", home)

    def deliver(self, *waves):
        for wave in waves:
            shutil.copytree(self.folder / f"wave-{wave}", self.folder, dirs_exist_ok=True)

    def _place(self, wave, path):
        file = self.folder / f"wave-{wave}" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def _deal_events(self, source, days):
        lines = [line for file in sorted(source.iterdir()) for line in file.read_text().splitlines()]
        events = list(map(json.loads, lines))
        self.end = max(map(_time, events))
        self._start = self.end - timedelta(days=days)
        events = [one for one in events if _time(one) > self._start] + _rarer_events(self.end)
        self._random.shuffle(events)
        for wave in self.waves:
            write_lines(self._place(wave, f"events/{wave}.jsonl"), events[wave :: len(self.waves)])

    def _deal_exports(self, source):
        for file in sorted(source.iterdir()):
            with file.open(newline="") as stream:
                rows = list(csv.DictReader(stream))
            dealt, wave_of = defaultdict(list), defaultdict(lambda: self._random.choice(self.waves))
            for row in filter(self._is_recent, rows):
                # A list of objects comes whole, and so do the operators of one query.
                dealt[wave_of[row.get("QUERY_ID") or row.get("FILE_NAME")]].append(row)
            for wave, part in dealt.items():
                with self._place(wave, f"snowflake/{wave}/{file.name}").open("w", newline="") as stream:
                    writer = csv.DictWriter(stream, rows[0])
                    writer.writeheader()
                    writer.writerows(part)

    def _is_recent(self, row):
        times = [row[column] for column in _TIME_COLUMNS if column in row]
        return all(datetime.strptime(time, "%Y-%m-%d %H:%M:%S.%f %z") > self._start for time in times)

    def _deal_lake(self, source):
        for file in sorted(source.rglob("*.avro")):
            shutil.move(file, self._place(self._random.choice(self.waves), "lake" / file.relative_to(source)))
        # Three versions that are first seen together, in the middle wave.
        for width in (1, 2, 3):
            fields = [{"name": name, "type": "long"} for name in ("id", "page", "dwell")[:width]]
            file = self._place(len(self.waves) // 2, f"lake/topics/clicks/part-{width}.avro")
            with file.open("wb") as stream:
                fastavro.writer(stream, {"type": "record", "name": "Click", "fields": fields}, [])
            os.utime(file, ((self._start + timedelta(hours=width)).timestamp(),) * 2)


def _time(one):
    return datetime.fromisoformat(one["eventTime"])


def _rarer_events(end):
    """What the sample lacks: static events, a symlink, assertions, a late parent, and a reject."""
    at = [(end - timedelta(hours=hours)).isoformat() for hours in (30, 20, 3)]
    link = {"symlinks": {"identifiers": [{"namespace": "hive://meta", "name": "db.clicks", "type": "TABLE"}]}}
    clicks = dataset("topics/clicks", "s3://acme-lake", facets=link)
    checked = {"dataQualityAssertions": {"assertions": [{"assertion": "not_null", "success": False}]}}
    parent = {"parent": {"job": {"namespace": "etl", "name": "app"}, "run": {"runId": "app"}}}
    action = {"jobType": {"integration": "SPARK", "jobType": "SQL_JOB"}}
    plan = {"sql": {"query": "create table shop.public.plans as select id from shop.public.leads"}}
    return [
        {"eventTime": at[0], "dataset": clicks},
        {"eventTime": at[0], "job": {"namespace": "etl", "name": "plan", "facets": plan}},
        event("START", at[0], "app", "app"),
        event("START", at[1], "app.write", "write", job_facets=action, inputs=[clicks]),
        event("COMPLETE", at[2], "app.write", "write", parent, outputs=[dataset("shop.public.leads")]),
        event("FAIL", at[2], "check", "check", inputs=[dataset("db.clicks", "hive://meta", facets=checked)]),
        {"eventTime": "yesterday", "run": {"runId": "lost"}},
    ]


def copy_store(home, to):
    """Delta never changes a file in place, so links will do."""
    return Path(shutil.copytree(home, to, copy_function=os.link, ignore=shutil.ignore_patterns("*.lock")))
