"""Checks the comments on a repository's latest commits to models, as a reviewer first sees them.

    python benchmarks/comments.py PATH... [--commits 50] [--keep FOLDER]

It uses an empty store and no config, and reads only the dbt projects that a commit edits. It exits with 1 if
more than 2,500 characters show before anything is unfolded, or if a "from ... to ..." reads the same twice.
"""

import argparse
import re
import sys
import tempfile
from itertools import islice
from pathlib import Path
from statistics import median
from unittest.mock import patch

import msgspec
from replay import NAME, main_line, narrowed

from callisto_dagster.model.report import Report
from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster.services.workspace import Workspace, open_workspace
from callisto_dagster.sources.hosts.git.repository import GitRepository

MODEL = re.compile(r"(^|/)models/.*\.sql$")
MOST_SHOWN = 2500
FOLDED = re.compile(r"(?s)(?<=</summary>).*?</details>")
SAME_TWICE = re.compile(r"from (`+)(.+?)\1 to \1\2\1")


def reports(workspace: Workspace, path: Path, commits: int, keep: Path | None) -> dict[str, Report]:
    """A report that `keep` holds is used again, so that a change of layout needs no new review."""
    found = {}
    with GitRepository(path) as git:
        for commit in islice((one for one in main_line(path) if one.touches(MODEL)), commits):
            kept = keep / f"{commit.id[:9]}.json" if keep else None
            if kept and kept.exists():
                found[commit.id[:9]] = msgspec.json.decode(kept.read_bytes(), type=Report)
                continue
            base, head = git.tree(commit.parent), git.tree(commit.id)
            proposal = Proposal(base=base, head=head, head_commit=commit.id, repository=NAME)
            is_one_project = "dbt_project.yml" in head.files
            reading = workspace if is_one_project else narrowed(workspace, commit.paths, head)
            found[commit.id[:9]] = review(reading, proposal)
            if kept:
                kept.write_bytes(msgspec.json.encode(found[commit.id[:9]]))
    return found


def check(found: dict[str, Report], keep: Path | None) -> bool:
    """Counts Markdown's own characters too."""
    sizes, alike = [], 0
    for commit, report in found.items():
        written = comment(report)
        sizes.append(len(FOLDED.sub("", written)))
        same = SAME_TWICE.findall("\n".join([written, *(edit.words for edit in report.edits)]))
        alike += len(same)
        if same or sizes[-1] > MOST_SHOWN:
            print(f"{commit}: {sizes[-1]:,} characters show; {len(same)} read the same")
        if keep:
            (keep / f"{commit}.md").write_text(written, encoding="utf-8")
    print(f"{len(sizes)} commits: median {median(sizes):,.0f}, most {max(sizes):,}; {alike} read the same")
    print(f"{sum(not report.touches_pipeline for report in found.values())} get no comment")
    return max(sizes) <= MOST_SHOWN and not alike


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+", help="git repositories, bare or not")
    parser.add_argument("--commits", type=int, default=50)
    parser.add_argument("--keep", type=Path, help="a folder for each commit's report and comment")
    arguments = parser.parse_args()
    passed = True
    with tempfile.TemporaryDirectory() as home:
        config = Path(home, "callisto.toml")
        config.write_text(f"[[repositories]]\nname = '{NAME}'\n")
        with patch.dict("os.environ", CALLISTO_HOME=home, CALLISTO_CONFIG=str(config)):
            workspace = open_workspace()
            for path in arguments.paths:
                print(path, flush=True)
                passed &= check(reports(workspace, path, arguments.commits, arguments.keep), arguments.keep)
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
