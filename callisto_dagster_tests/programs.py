"""Starts real servers on loopback for the checks that need them, and ends all that it started."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

PATIENCE_SECONDS = 600

Process = subprocess.Popen[bytes]


class Programs(ExitStack):
    """Each has its own home folder, log and process group. Other users must be able to enter `folder`."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder

    def start(
        self,
        name: str,
        *command: object,
        variables: Mapping[str, str] | None = None,
        user: str | None = None,
        end: int = signal.SIGKILL,
    ) -> Process:
        home = self.folder / name
        home.mkdir(exist_ok=True)
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=home,
            env={**os.environ, "HOME": str(home), **(variables or {})},
            stdout=self.enter_context((self.folder / f"{name}.log").open("ab")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
            user=user,
        )
        self.callback(stop, process, end)
        return process

    def start_postgres(self, role: str) -> int:
        """Returns its port. The role needs no password."""
        programs, port, data = _postgres_programs(), free_port(), self.folder / "postgres" / "data"
        data.mkdir(parents=True)
        # Postgres refuses to run as root.
        user = "nobody" if os.geteuid() == 0 else None
        if user:
            shutil.chown(data, user)
        options = ("-N", "-A", "trust", "-U", role, "-E", "UTF8", "--no-locale")
        self.start("postgres", programs / "initdb", *options, data, user=user).wait()
        address = ("-h", "127.0.0.1", "-p", port, "-k", "")
        server = self.start(
            "postgres", programs / "postgres", "-F", "-D", data, *address, user=user, end=signal.SIGQUIT
        )
        is_ready = [programs / "pg_isready", "--quiet", "-h", "127.0.0.1", "-p", str(port), "-U", role]
        wait_for("Postgres", lambda: subprocess.run(is_ready).returncode == 0, server)
        return port


def stop(process: Process, how: int) -> None:
    if process.poll() is None:
        os.killpg(process.pid, how)
        process.wait()


def program(name: str) -> Path:
    if not (found := shutil.which(name)):
        raise SystemExit(f"{name} is not on PATH. docs/deploying.md says what each check needs.")
    return Path(found)


def _postgres_programs() -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return (debian[-1] if debian else program("initdb")).parent


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(what: str, found: Callable[[], Any], *needed: Process) -> Any:
    """Gives up at once if one of the needed processes ends."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := found()):
        if time.monotonic() > deadline or any(process.poll() is not None for process in needed):
            raise TimeoutError(f"Gave up waiting for {what}. See the logs.")
        time.sleep(0.25)
    return result
