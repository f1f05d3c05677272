"""Replays a repository's latest commits, and plants edits that must not pass in silence.

    python benchmarks/replay.py PATH [--commits 50] [--edits 200] [--renames 20] [--other 100]

It uses an empty store and no config. It prints every `breaks` verdict and the reason for every miss.
`--other` replays commits that touch no data code, which should get no comment.
"""

import argparse
import dataclasses
import glob
import random
import re
import subprocess
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from unittest.mock import patch

from msgspec.structs import replace
from planting import NOT_PRODUCTION, Edited, Planted, plant, plant_in_python

from callisto_dagster.model.report import Report
from callisto_dagster.model.tree import Tree
from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import Workspace, open_workspace
from callisto_dagster.sources.hosts.git.repository import GitRepository

# Commits are chosen by their paths alone, so that the choice owes nothing to what Callisto can read.
DATA_CODE = r"\.(sql|lkml)$|(^|/)dbt_project\.yml$|(^|/)(models|seeds|snapshots|sources)/.*\.(ya?ml|csv)$"
NAME = "local/replayed"
MIGRATION = re.compile(r"(^|/)(migrations?|migrate)/")
COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/|\{#.*?#\}", re.DOTALL)
JINJA_OR_STRING = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|'[^'\n]*'", re.DOTALL)


@dataclass(frozen=True)
class Commit:
    id: str
    parent: str
    paths: list[str]

    def touches(self, data_code: re.Pattern[str]) -> bool:
        return any(data_code.search(path) and not NOT_PRODUCTION.search(path) for path in self.paths)


@dataclass(frozen=True)
class Rename:
    parent: str
    child: str
    column: str


def main_line(folder: Path) -> Iterator[Commit]:
    options = ["--first-parent", "-m", "-1500", "--no-renames", "--name-only", "--format=%x00%H %P"]
    log = subprocess.run(["git", "-C", folder, "log", *options], capture_output=True, text=True, check=True)
    for entry in log.stdout.split("\0")[1:]:
        ids, *paths = filter(None, entry.splitlines())
        if " " in ids.strip():
            yield Commit(*ids.split()[:2], paths)


def replay(
    workspace: Workspace, git: GitRepository, commits: list[Commit], keep: Path | None, narrow: bool
) -> None:
    verdicts: Counter[str] = Counter()
    complete, quiet, started = 0, 0, time.process_time()
    for commit in commits:
        try:
            proposal = Proposal(base=git.tree(commit.parent), head=git.tree(commit.id), repository=NAME)
            report = review(
                narrowed(workspace, commit.paths, proposal.head) if narrow else workspace, proposal
            )
        except Exception:
            verdicts["crash"] += 1
            print(f"{commit.id[:9]} crash\n{traceback.format_exc()}", flush=True)
            continue
        verdicts[report.verdict] += 1
        complete += not report.unanalysed
        quiet += not report.touches_pipeline
        said = report.verdict if report.touches_pipeline else "no comment"
        print(f"{commit.id[:9]} {said}", *explanations(report), sep="\n    ", flush=True)
        if keep:
            (keep / f"{commit.id[:9]}.md").write_text(comment(report))
    seconds = (time.process_time() - started) / max(len(commits), 1)
    print(f"\n{complete} of {len(commits)} analysed with nothing left out; {dict(verdicts)}")
    print(f"{quiet} get no comment; {seconds:.1f} s of CPU a commit, less the sandbox's")


def narrowed(workspace: Workspace, paths: list[str], tree: Tree) -> Workspace:
    """With only the dbt projects in whose folders these files lie, or else with those that share them."""
    roots = (path.removesuffix("dbt_project.yml") for path in tree.files if path.endswith("dbt_project.yml"))
    paths = [path for path in paths if not NOT_PRODUCTION.search(path)]
    edited = [root for root in roots if root and any(path.startswith(root) for path in paths)]
    include = tuple(f"/{glob.escape(path)}" for path in edited or paths)
    entry = replace(workspace.config.repository(NAME), include=include)
    config = replace(workspace.config, repositories=(entry,))
    return dataclasses.replace(workspace, config=config)


def explanations(report: Report) -> Iterator[str]:
    for impact in report.impacts:
        if impact.effect == "fails" and impact.column is None:
            yield f"fails ({impact.evidence}) {impact.file}:{impact.line}: {impact.reason}"
    for item in report.unanalysed:
        yield f"missed {item.file}:{item.line}: {item.reason}"


def silent_edits(workspace: Workspace, tree: Tree, edits: list[Planted]) -> Iterator[Planted]:
    """Reviews the edits together, and again in halves those that the report does not trace to their file."""
    report = review(workspace, Proposal(base=tree, head=Edited(tree, {one.path: one.text for one in edits})))
    print(f"{len(edits)} planted: {report.verdict}", flush=True)
    if report.verdict == "safe":
        yield from edits
        return
    noticed = {edit.file for edit in report.edits if edit.kind not in ("refactored", "added")}
    noticed |= {found.file for found in report.changed_files if found.status == "unread"}
    noticed |= {one.file for one in report.impacts if one.effect == "fails" and len(one.path) == 1}
    left = [one for one in edits if one.path not in noticed] if edits[1:] else []
    for part in [left] if len(left) < len(edits) else (left[::2], left[1::2]):
        yield from silent_edits(workspace, tree, part) if part else ()


def plant_edits(workspace: Workspace, tree: Tree, count: int, seed: int, in_python: bool) -> None:
    edits = plant_in_python(tree, seed, count) if in_python else list(islice(plant(tree, seed), count))
    # Python files import each other, so one edit could hide the silence about another.
    batches = [[edit] for edit in edits] if in_python else [edits]
    silent = [edit for batch in batches for edit in silent_edits(workspace, tree, batch)]
    print(*(f"SAFE {edit}" for edit in silent), sep="\n")
    print(
        f"{len(edits) - len(silent)} of {len(edits)} planted edits reported; read the others against the code"
    )


def possible_renames(tree: Tree) -> Iterator[Rename]:
    """Chosen from the text alone, so that the choice owes nothing to what Callisto can read.

    The parent first mentions the column as an alias. The child reads no other relation, and first
    mentions it as anything but an alias.
    """
    paths = [path for path in tree.files if "/models/" in f"/{path}" and path.endswith(".sql")]
    texts = {path: COMMENT.sub(" ", tree.read(path).decode(errors="replace")) for path in paths}
    by_name = {PurePosixPath(path).stem: path for path in paths}
    words = {path: first_mentions(text) for path, text in texts.items()}
    for child, text in texts.items():
        refs = set(re.findall(r"""\bref\(\s*['"](\w+)['"]""", text))
        parent = by_name.get(refs.pop()) if len(refs) == 1 and "source(" not in text else None
        if parent and not re.search(r"enabled\s*=\s*false", text + texts[parent], re.IGNORECASE):
            for word, is_alias in words[parent].items():
                if is_alias and "_" in word and words[child].get(word) is False:
                    yield Rename(parent, child, word)


def first_mentions(text: str) -> dict[str, bool]:
    """Whether each word, less the names of CTEs and functions, first appears as an alias."""
    found: dict[str, bool | None] = {}
    sql = JINJA_OR_STRING.sub(" ? ", text).lower()
    for alias, word, follows in re.findall(r"(\bas\s+)?\b(\w+)\b(?=(\s*\(|\s+as\s*\()?)", sql):
        found.setdefault(word, None if follows else bool(alias))
    return {word: is_alias for word, is_alias in found.items() if is_alias is not None}


def plant_renames(workspace: Workspace, tree: Tree, count: int) -> None:
    renames = sorted(possible_renames(tree), key=repr)
    random.Random(0).shuffle(renames)
    # One for each parent first, so that a wide model does not take them all.
    spread = list({rename.parent: rename for rename in renames}.values())
    chosen = [*spread, *(rename for rename in renames if rename not in spread)][:count]
    found = 0
    for rename in chosen:
        text = tree.read(rename.parent).decode()
        edited = re.sub(rf"(?i)\b{rename.column}\b", f"{rename.column}_renamed", text)
        report = review(workspace, Proposal(base=tree, head=Edited(tree, {rename.parent: edited})))
        effects = {impact.effect for impact in report.impacts if impact.file == rename.child}
        is_found = report.verdict == "breaks" and not effects.isdisjoint({"fails", "blocked"})
        found += is_found
        print("found " if is_found else "MISSED", rename, report.verdict, sorted(effects), flush=True)
    print(f"\n{found} of {len(chosen)} planted renames found")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a git repository, bare or not")
    parser.add_argument("--commits", type=int, default=0, help="how many that touch data code to replay")
    parser.add_argument("--other", type=int, default=0, help="how many that touch none to replay")
    parser.add_argument("--edits", type=int, default=0, help="how many files to plant an edit in")
    parser.add_argument("--python", action="store_true", help="plant the edits in DataFrame code instead")
    parser.add_argument("--renames", type=int, default=0, help="how many columns to rename")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data-code", type=re.compile, default=DATA_CODE, help="a pattern for its paths")
    parser.add_argument("--keep", type=Path, help="a folder for each commit's comment")
    parser.add_argument(
        "--narrow", action="store_true", help="read only the dbt projects that a commit edits"
    )
    parser.add_argument("--packages", type=Path, help="a folder of dbt packages")
    parser.add_argument("--only", nargs="+", default=[""], help="of those commits, the ids to replay")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, GitRepository(arguments.path) as git:
        config = Path(home, "callisto.toml")
        packages = f"dbt_packages = '{arguments.packages.resolve()}'" if arguments.packages else ""
        config.write_text(f"[[repositories]]\nname = '{NAME}'\n{packages}")
        with patch.dict("os.environ", CALLISTO_HOME=home, CALLISTO_CONFIG=str(config)):
            workspace = open_workspace()
        commits = list(main_line(arguments.path))
        data = [commit for commit in commits if commit.touches(arguments.data_code)]
        others = [one for one in commits if not (one.touches(arguments.data_code) or one.touches(MIGRATION))]
        for chosen in filter(None, (data[: arguments.commits], others[: arguments.other])):
            wanted = [commit for commit in chosen if commit.id.startswith(tuple(arguments.only))]
            replay(workspace, git, wanted, arguments.keep, arguments.narrow)
        if arguments.edits:
            plant_edits(workspace, git.tree("HEAD"), arguments.edits, arguments.seed, arguments.python)
        if arguments.renames:
            plant_renames(workspace, git.tree("HEAD"), arguments.renames)


if __name__ == "__main__":
    main()
