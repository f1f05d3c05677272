"""Checks that two Celery workers build the same tables as one process does, on a good day and a bad one.

    .venv/bin/python deploy/two_workers.py

It starts Postgres, Redis and moto's S3 on loopback, and ends all that it started. It needs `redis-server`
and Postgres' server programs: Debian's redis-server and postgresql, or conda-forge's of the same names.
"""

import json
import os
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import boto3
import dagster as dg

from callisto_dagster.defs.build import build_definitions
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.sample.folder import write_sample
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.doubles.offline import OFFLINE
from callisto_dagster_tests.faults.tables import contents, differences
from callisto_dagster_tests.programs import (
    PATIENCE_SECONDS,
    Process,
    Programs,
    free_port,
    is_listening,
    program,
    stop,
    wait_for,
)

HERE, BIN = Path(__file__).resolve().parent, Path(sys.executable).parent
MODULES = f"{HERE}:{HERE.parent}"
BUCKET = "callisto"


class Stack(Programs):
    """The servers and workers."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.workers: dict[int, Process] = {}

    def start_dagster(self, name: str, *command: object) -> Process:
        home = self.folder / name
        home.mkdir(exist_ok=True)
        shutil.copy(HERE / "dagster.yaml", home)
        return self.start(name, *command, variables={"DAGSTER_HOME": str(home), "PYTHONPATH": MODULES})

    def start_servers(self) -> None:
        s3, redis = free_port(), free_port()
        self.start("s3", BIN / "moto_server", "-H", "127.0.0.1", "-p", s3)
        self.start("redis", program("redis-server"), "--bind", "127.0.0.1", "--port", redis, "--save", "")
        postgres = self.start_postgres("dagster")
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{s3}",
            CALLISTO_BROKER_URL=f"redis://127.0.0.1:{redis}/0",
            DAGSTER_POSTGRES_URL=f"postgresql+psycopg2://dagster@127.0.0.1:{postgres}/postgres",
        )
        wait_for("S3 and Redis", lambda: is_listening(s3) and is_listening(redis))

    def start_worker(self, name: str) -> None:
        options = ("--hostname", name, "--concurrency", 1, "--loglevel", "info")
        worker = self.start_dagster(name, BIN / "celery", "-A", "dagster_celery.app", "worker", *options)
        self.workers[worker.pid] = worker

    def start_refresh(self, name: str, store: str) -> Process:
        job = ("-m", "callisto_dagster.definitions", "-j", "refresh", "--tags", json.dumps({"store": store}))
        config = self.folder / f"{name}.yaml"
        config.write_text(f"resources: {{callisto: {{config: {{home: 's3://{BUCKET}/{store}'}}}}}}")
        return self.start_dagster(name, BIN / "dagster", "job", "execute", *job, "--config", config)


def write_estate(folder: Path, s3: Any) -> Path:
    """The demo's estate, with its events on S3. Returns the config file."""
    write_sample(folder)
    s3.create_bucket(Bucket=BUCKET)
    for file in (folder / "events").iterdir():
        s3.upload_file(str(file), BUCKET, f"events/{file.name}")
    config = folder / "callisto.toml"
    text = config.read_text().replace('["events"]', f'["s3://{BUCKET}/events"]')
    config.write_text(f'{text}\n[aws]\nendpoint_url = "{s3.meta.endpoint_url}"\n')
    return config


def steps_begun(instance: dg.DagsterInstance, store: str) -> list[tuple[str, str]]:
    """Each start of a step in this store's runs, as (step, worker)."""
    runs = instance.get_runs(dg.RunsFilter(tags={"store": store}))
    logs = [log for run in runs for log in instance.all_logs(run.run_id, dg.DagsterEventType.ENGINE_EVENT)]
    found = [
        (log.step_key, log.dagster_event.engine_event_data.metadata.get("Celery worker")) for log in logs
    ]
    return [(step, worker.value) for step, worker in found if worker]


def kill_the_writer(stack: Stack, instance: dg.DagsterInstance, s3: Any, store: str) -> None:
    """Once binding has begun, kills whichever worker holds the store's lease."""

    def lease() -> str:
        return s3.get_object(Bucket=BUCKET, Key=f"{store}/write.lease")["Body"].read().decode()

    def lease_holder() -> Process | None:
        words = lease().split()
        return stack.workers[os.getpgid(int(words[1]))] if words else None

    wait_for("binding", lambda: any("shards__catalog" in step for step, _ in steps_begun(instance, store)))
    worker = wait_for("a worker to take the lease", lease_holder)
    stop(worker, signal.SIGKILL)
    print(f"Killed worker {worker.pid}, leaving this in the lease: {lease().splitlines()[:1]}")


def check(stack: Stack) -> bool:
    stack.start_servers()
    s3 = boto3.client("s3")
    config = write_estate(stack.folder / "estate", s3)
    alone = CallistoResource(config_file=str(config), home=str(stack.folder / "alone"))
    quiet = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
    build_definitions(alone).resolve_job_def("refresh").execute_in_process(quiet)
    expected = contents(alone.workspace())
    print(f"In process: {len(expected)} tables, {sum(map(len, expected.values())):,} rows.")

    config.write_text(f'{config.read_text()}[dagster]\nexecutor = "celery"\nshards = 2\n')
    os.environ["CALLISTO_CONFIG"] = str(config)
    shutil.copy(HERE / "dagster.yaml", stack.folder)
    instance = stack.enter_context(dg.DagsterInstance.from_config(str(stack.folder)))
    stack.start_worker("worker-1")
    stack.start_worker("worker-2")
    passed = True
    for store, count in {"undisturbed": 1, "two-at-once": 2, "one-killed": 1}.items():
        began = time.monotonic()
        runs = [stack.start_refresh(f"{store}-{number}", store) for number in range(count)]
        if store == "one-killed":
            kill_the_writer(stack, instance, s3, store)
        if any(run.wait(PATIENCE_SECONDS) for run in runs):
            sys.exit(f"{store}: the refresh failed.")
        seconds, begun = time.monotonic() - began, steps_begun(instance, store)
        wrong = differences(contents(open_workspace(config, f"s3://{BUCKET}/{store}")), expected)
        workers = Counter(worker for _, worker in begun)
        again = [step for step, starts in Counter(step for step, _ in begun).items() if starts > count]
        print(f"{store}: succeeded in {seconds:.0f} s")
        print(f"  steps by worker: {dict(workers)}")
        print(f"  run again: {', '.join(again) or 'none'}; tables that differ: {', '.join(wrong) or 'none'}")
        passed &= not wrong and len(workers) == 2
    return passed


def main() -> None:
    for name in [name for name in os.environ if name.startswith(("AWS_", "CALLISTO_", "GITHUB_"))]:
        del os.environ[name]
    os.environ.update(OFFLINE, CALLISTO_REDELIVER_SECONDS="45")
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="callisto-workers-"))
    folder.chmod(0o711)
    print(f"Logs are in {folder}, which is deleted if all goes well.")
    with Stack(folder) as stack:
        passed = check(stack)
    if not passed:
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
