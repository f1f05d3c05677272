"""What `callisto impact` costs for one edited model of real repositories, against a repository of one file.

    python benchmarks/review_speed.py ~/tuva ~/bigquery-etl --edits 3

The models and their edits are picked at random, with a seed. Each edit is reviewed with an empty cache, then
again, then after a push with a further edit to the same model, and last with the cache that the previous edit
left, as the next pull request would be.
"""

import argparse
import os
import random
import re
import shutil
import subprocess
import tempfile
from itertools import islice
from pathlib import Path

from measure import CALLISTO, Cost, measure
from planting import Planted, plant, plant_in

from callisto_dagster.sources.hosts.git.repository import GitRepository

MODELS = r"^(?!(.*/)?(macros|udf\w*|mozfun|sql_generators|templates|migrations)/).*\.sql$"
FIRST_TARGET, SECOND_TARGET, PEAK_TARGET_MB = 10, 3, 1000


def git(folder: Path, *arguments: str, given: str | None = None) -> str:
    who = ("-c", "user.name=Analytics", "-c", "user.email=analytics@example.com")
    command = ["git", "-C", str(folder), *who, *arguments]
    return subprocess.run(command, input=given, text=True, check=True, stdout=subprocess.PIPE).stdout.strip()


def commit(folder: Path, branch: str, path: str, text: str, parent: str | None) -> None:
    """Makes a branch that changes one file, without a working tree."""
    git(folder, "read-tree", parent or "--empty")
    blob = git(folder, "hash-object", "-w", "--stdin", given=text)
    git(folder, "update-index", "--add", "--cacheinfo", f"100644,{blob},{path}")
    parents = ("-p", parent) if parent else ()
    made = git(folder, "commit-tree", git(folder, "write-tree"), *parents, "-m", f"Edit {path}")
    git(folder, "update-ref", f"refs/heads/{branch}", made)


def review(folder: Path, branch: str, cache: Path, best_of: int = 1, commits: int = 1) -> Cost:
    os.environ["CALLISTO_CACHE"] = str(cache)
    sides = ("--base", f"{branch}~{commits}", "--head", branch)
    return measure(CALLISTO, "impact", "--repo", folder, *sides, home=folder / "no-store", best_of=best_of)


def one_file(folder: Path) -> Cost:
    git(folder.parent, "init", "--quiet", "--bare", folder.name)
    commit(folder, "before", "orders.sql", "select id, amount from raw.orders\n", None)
    commit(folder, "edit", "orders.sql", "select id, amount * 2 as amount from raw.orders\n", "before")
    return review(folder, "edit", folder / "cache", best_of=3)


def planted(source: Path, clone: Path, options: argparse.Namespace) -> list[Planted]:
    """Clones the repository, and puts each edit on a branch `edit-N`, and a further one on `push-N`."""
    git(clone.parent, "clone", "--quiet", "--bare", "--shared", str(source.resolve()), clone.name)
    with GitRepository(clone) as repository:
        every = plant(repository.tree("HEAD"), options.seed)
        edits = list(islice((one for one in every if re.search(options.files, one.path)), options.edits))
    for number, edit in enumerate(edits):
        commit(clone, f"edit-{number}", edit.path, edit.text, "HEAD")
        further = plant_in(edit.path, edit.text, random.Random(options.seed + number))
        commit(clone, f"push-{number}", edit.path, further.text if further else edit.text, f"edit-{number}")
    return edits


def compare(source: Path, clone: Path, baseline: Cost, options: argparse.Namespace) -> None:
    for number, edit in enumerate(planted(source, clone, options)):
        branch, cache = f"edit-{number}", clone / f"cache-{number}"
        costs = [review(clone, branch, cache), review(clone, branch, cache)]
        costs.append(review(clone, f"push-{number}", cache, commits=2))
        if number:
            costs.append(review(clone, branch, clone / f"cache-{number - 1}"))
        ratios = [cost.cpu_seconds / baseline.cpu_seconds for cost in costs]
        peak = max(cost.peak_mb for cost in costs)
        met = ratios[0] <= FIRST_TARGET and max(ratios[1:3]) <= SECOND_TARGET and peak <= PEAK_TARGET_MB
        figures = [*(f"{ratio:.1f}x" for ratio in ratios), ""][:4]
        cells = (edit.path, *figures, f"{peak:,.0f} MB", "met" if met else "MISSED")
        print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("repositories", nargs="+", type=Path)
    parser.add_argument("--edits", type=int, default=3, help="how many to plant in each repository")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--files", default=MODELS, help="a pattern for the paths that may be edited")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the clones in, for profiling")
    options = parser.parse_args()
    scratch = options.keep or Path(tempfile.mkdtemp())
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        baseline = one_file(scratch / "one-file")
        print(f"One file: {baseline}. Targets: {FIRST_TARGET}x, {SECOND_TARGET}x, {PEAK_TARGET_MB:,} MB.")
        for number, source in enumerate(options.repositories):
            print(f"\n{source}\n\n| Edited | First run | Again | Next push | After another | Peak | |")
            print(f"{'|---' * 7}|")
            compare(source, scratch / str(number), baseline, options)
    finally:
        if not options.keep:
            shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
