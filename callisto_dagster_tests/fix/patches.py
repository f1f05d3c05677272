"""Makes the patch for two sets of files, and applies it with git."""

import os
import subprocess
import tempfile
from pathlib import Path

from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.impact.scoring import Files


def head_of(case):
    """For a case in the form that `impact.pull_request_cases` describes."""
    head = case["files"] | case.get("write", {})
    for path, old, new in case.get("edits", []):
        assert old in head[path]
        head[path] = head[path].replace(old, new)
    for old, new in case.get("move", []):
        head[new] = head.pop(old)
    return {path: text for path, text in head.items() if path not in case.get("delete", [])}


def report_for(workspace, base, head, dialect=None):
    proposal = Proposal(base=Files(base), head=Files(head), dialect=dialect, whole_patch=True)
    return review(workspace, proposal)


def applied(files, patch):
    """The files after `git apply`."""
    if not patch:
        return files
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(text.encode())
        alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CEILING_DIRECTORIES": str(folder.parent)}
        subprocess.run(
            ["git", "apply", "--whitespace=nowarn"],
            input=patch.encode(),
            cwd=folder,
            env=os.environ | alone,
            check=True,
        )
        found = (file for file in folder.rglob("*") if file.is_file())
        return {file.relative_to(folder).as_posix(): file.read_bytes().decode() for file in found}


def failures(report):
    return {(one.dataset.name, one.file) for one in report.impacts if one.effect in ("fails", "blocked")}


def inherited(cases, name):
    """A case with the files of those that it starts from, and by default their edits and dialect."""
    case = cases[name]
    start = inherited(cases, case["from"]) if "from" in case else {"files": {}}
    kept = {key: start[key] for key in ("dialect", "edits") if key in start}
    return kept | case | {"files": start["files"] | case.get("files", {})}
