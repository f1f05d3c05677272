"""Checks that two Celery workers build the same tables as one process does, on a good day and a bad one.

    .venv/bin/python deploy/two_workers.py

It starts Postgres, Redis and moto's S3 on loopback, and ends all that it started. It needs `redis-server`
and Postgres' server programs: Debian's redis-server and postgresql, or conda-forge's of the same names.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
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

HERE, BIN = Path(__file__).resolve().parent, Path(sys.executable).parent
MODULES = f"{HERE}:{HERE.parent}"
BUCKET = "callisto"
PATIENCE_SECONDS = 600

Process = subprocess.Popen[bytes]


class Stack(ExitStack):
    """The servers and workers. Each has its own home folder, log and process group."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.workers: dict[int, Process] = {}

    def start(
        self, name: str, *command: object, user: str | None = None, end: int = signal.SIGKILL
    ) -> Process:
        home = self.folder / name
        home.mkdir(exist_ok=True)
        shutil.copy(HERE / "dagster.yaml", home)
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=home,
            env=os.environ | {"HOME": str(home), "DAGSTER_HOME": str(home), "PYTHONPATH": MODULES},
            stdout=self.enter_context((self.folder / f"{name}.log").open("ab")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
            user=user,
        )
        self.callback(stop, process, end)
        return process

    def start_postgres(self) -> str:
        programs, port, data = postgres_programs(), free_port(), self.folder / "postgres" / "data"
        data.mkdir(parents=True)
        # Postgres refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(data, user)
        self.start(
            "postgres", programs / "initdb", "-N", "-A", "trust", "-U", "dagster", data, user=user
        ).wait()
        address = ("-h", "127.0.0.1", "-p", port, "-k", "")
        self.start(
            "postgres", programs / "postgres", "-F", "-D", data, *address, user=user, end=signal.SIGQUIT
        )
        wait_for("Postgres", lambda: is_listening(port))
        return f"postgresql+psycopg2://dagster@127.0.0.1:{port}/postgres"

    def start_servers(self) -> None:
        s3, redis = free_port(), free_port()
        self.start("s3", BIN / "moto_server", "-H", "127.0.0.1", "-p", s3)
        self.start("redis", program("redis-server"), "--bind", "127.0.0.1", "--port", redis, "--save", "")
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{s3}",
            CALLISTO_BROKER_URL=f"redis://127.0.0.1:{redis}/0",
            DAGSTER_POSTGRES_URL=self.start_postgres(),
        )
        wait_for("S3 and Redis", lambda: is_listening(s3) and is_listening(redis))

    def start_worker(self, name: str) -> None:
        options = ("--hostname", name, "--concurrency", 1, "--loglevel", "info")
        worker = self.start(name, BIN / "celery", "-A", "dagster_celery.app", "worker", *options)
        self.workers[worker.pid] = worker

    def start_refresh(self, name: str, store: str) -> Process:
        job = ("-m", "callisto_dagster.definitions", "-j", "refresh", "--tags", json.dumps({"store": store}))
        config = self.folder / f"{name}.yaml"
        config.write_text(f"resources: {{callisto: {{config: {{home: 's3://{BUCKET}/{store}'}}}}}}")
        return self.start(name, BIN / "dagster", "job", "execute", *job, "--config", config)


def stop(process: Process, how: int) -> None:
    if process.poll() is None:
        os.killpg(process.pid, how)
        process.wait()


def program(name: str) -> Path:
    return Path(shutil.which(name) or sys.exit(f"{name} is not on PATH. See the top of {__file__}."))


def postgres_programs() -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return (debian[-1] if debian else program("initdb")).parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(what: str, found: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := found()):
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}.")
        time.sleep(0.25)
    return result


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
