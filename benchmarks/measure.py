"""What the whole-process benchmarks share: running a command, and printing ratios beside their targets."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

CALLISTO = str(Path(sys.executable).with_name("callisto"))


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    wall_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.cpu_seconds:.2f} s CPU, {self.wall_seconds:.2f} s wall, {self.peak_mb:,.0f} MB"


def measure(*command: str | Path, home: Path | None = None, best_of: int = 1) -> Cost:
    """The cost of the process and its children; of the cheapest run, when it is run several times."""
    environment = os.environ | ({"CALLISTO_HOME": str(home)} if home else {})
    costs = []
    for _ in range(best_of):
        started = time.perf_counter()
        process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"{' '.join(map(str, command))} ended with {process.returncode}")
        costs.append(
            Cost(used.ru_utime + used.ru_stime, time.perf_counter() - started, used.ru_maxrss / 1000)
        )
    return min(costs, key=lambda cost: cost.cpu_seconds)


def show(work: str, ours: object, baseline: object, ratio: float, target: str, met: bool) -> None:
    cells = (work, ours, baseline, f"{ratio:.2f}x" if baseline else "", target, "met" if met else "MISSED")
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def show_header() -> None:
    print("| Work | Callisto | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|", flush=True)
