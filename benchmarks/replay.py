"""Replays a repository's latest model-changing commits, and plants renames that must be found.

    python benchmarks/replay.py PATH [--commits 100] [--renames 20]

It uses an empty store and no config. It prints every `breaks` verdict and the reason for every miss.
"""

import argparse
import random
import re
import subprocess
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from unittest.mock import patch

from callisto_dagster.model.report import Report
from callisto_dagster.model.tree import Tree
from callisto_dagster.services.impact import Proposal, review
from callisto_dagster.services.workspace import Workspace, open_workspace
from callisto_dagster.sources.git import GitRepository

MODELS = ":(glob)**/models/**/*.sql"
COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/|\{#.*?#\}", re.DOTALL)
JINJA_OR_STRING = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|'[^'\n]*'", re.DOTALL)


@dataclass(frozen=True)
class Rename:
    parent: str
    child: str
    column: str


class Edited:
    """A tree with one file replaced."""

    def __init__(self, tree: Tree, path: str, text: str) -> None:
        self.files = {**tree.files, path: "edited"}
        self._tree, self._path, self._text = tree, path, text

    def read(self, path: str) -> bytes:
        return self._text.encode() if path == self._path else self._tree.read(path)


def model_commits(folder: Path, count: int) -> list[list[str]]:
    """Each commit of the main line that changes a model, with its first parent."""
    command = ["git", "-C", folder, "log", "--first-parent", f"-{count}", "--format=%H %P", "--", MODELS]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split()[:2] for line in lines if len(line.split()) > 1]


def replay(workspace: Workspace, git: GitRepository, commits: list[list[str]]) -> None:
    verdicts: Counter[str] = Counter()
    complete, started = 0, time.process_time()
    for head, base in commits:
        try:
            report = review(workspace, Proposal(base=git.tree(base), head=git.tree(head)))
        except Exception:
            verdicts["crash"] += 1
            print(f"{head[:9]} crash\n{traceback.format_exc()}", flush=True)
            continue
        verdicts[report.verdict] += 1
        complete += not report.unanalysed
        print(f"{head[:9]} {report.verdict}", *explanations(report), sep="\n    ", flush=True)
    seconds = (time.process_time() - started) / max(len(commits), 1)
    print(f"\n{complete} of {len(commits)} analysed with nothing left out; {dict(verdicts)}")
    print(f"{seconds:.1f} s of CPU a commit, less the sandbox's")


def explanations(report: Report) -> Iterator[str]:
    for impact in report.impacts:
        if impact.effect == "fails" and impact.column is None:
            yield f"fails ({impact.evidence}) {impact.file}:{impact.line}: {impact.reason}"
    for item in report.unanalysed:
        yield f"missed {item.file}: {item.reason}"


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


def plant(workspace: Workspace, tree: Tree, count: int) -> None:
    renames = sorted(possible_renames(tree), key=repr)
    random.Random(0).shuffle(renames)
    # One for each parent first, so that a wide model does not take them all.
    spread = list({rename.parent: rename for rename in renames}.values())
    chosen = [*spread, *(rename for rename in renames if rename not in spread)][:count]
    found = 0
    for rename in chosen:
        text = tree.read(rename.parent).decode()
        edited = re.sub(rf"(?i)\b{rename.column}\b", f"{rename.column}_renamed", text)
        report = review(workspace, Proposal(base=tree, head=Edited(tree, rename.parent, edited)))
        effects = {impact.effect for impact in report.impacts if impact.file == rename.child}
        is_found = report.verdict == "breaks" and not effects.isdisjoint({"fails", "blocked"})
        found += is_found
        print("found " if is_found else "MISSED", rename, report.verdict, sorted(effects), flush=True)
    print(f"\n{found} of {len(chosen)} planted renames found")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a git repository, bare or not")
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--renames", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, GitRepository(arguments.path) as git:
        config = Path(home, "callisto.toml")
        config.touch()
        with patch.dict("os.environ", CALLISTO_HOME=home, CALLISTO_CONFIG=str(config)):
            workspace = open_workspace()
        replay(workspace, git, model_commits(arguments.path, arguments.commits))
        plant(workspace, git.tree("HEAD"), arguments.renames)


if __name__ == "__main__":
    main()
