"""A real git repository that tests fill with commits, with no checkout."""

import os
import subprocess
from pathlib import Path

_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "Analytics" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "analytics@example.com" for role in ("AUTHOR", "COMMITTER")},
}


class Git:
    def __init__(self, folder: Path):
        """An existing repository, or else a new bare one."""
        self.folder = folder
        if not folder.exists():
            folder.mkdir(parents=True)
            self("init", "--quiet", "--bare", "--initial-branch=main")

    def __call__(self, *arguments, stdin=b""):
        return self.raw(*arguments, stdin=stdin).decode().strip()

    def raw(self, *arguments, stdin=b""):
        command = ["git", "-C", self.folder, *arguments]
        return subprocess.run(
            command, input=stdin, env=os.environ | _ENVIRONMENT, capture_output=True, check=True
        ).stdout

    def commit(self, branch, files, start=None):
        """Commits on the branch's tip, or on `start`. A content is text, bytes, or None to delete."""
        tips = self("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")
        parent = self("rev-parse", start) if start else tips
        script = f"commit refs/heads/{branch}\ncommitter Analytics <analytics@example.com> 1700000000 +0000\n"
        script = (script + "data 4\nEdit\n" + (f"from {parent}\n" if parent else "")).encode()
        for path, content in files.items():
            if content is None:
                script += f"D {path}\n".encode()
            else:
                data = content if isinstance(content, bytes) else content.encode()
                script += f"M 100644 inline {path}\ndata {len(data)}\n".encode() + data + b"\n"
        self("fast-import", "--quiet", "--force", stdin=script)
        return self("rev-parse", f"refs/heads/{branch}")

    def merge(self, base, head, method="merge", title="Merge"):
        """Brings the commit `head` into the branch `base` as GitHub's buttons do, and returns the new tip."""
        tip = self("rev-parse", base)
        if method == "fast-forward":
            tip = head
        elif method == "rebase":
            start = tip
            for commit in self("rev-list", "--reverse", f"{base}..{head}").split():
                tip = self.combined(start, commit, [tip])
        else:
            tip = self.combined(tip, head, [tip, head] if method == "merge" else [tip], title)
        self("update-ref", f"refs/heads/{base}", tip)
        return tip

    def combined(self, one, other, parents, title="Merge"):
        tree = self("merge-tree", "--write-tree", one, other)
        return self(
            "commit-tree", tree, *(part for parent in parents for part in ("-p", parent)), "-m", title
        )
