"""The recent history of a local clone's branch: which commit changed which files."""

import re
from datetime import UTC, datetime

from callisto_dagster.model.tables.runtime import CommitRow
from callisto_dagster.sources.hosts.git.repository import GitRepository

MOST_COMMITS = 5000
# How GitHub's merge and squash buttons name a pull request in the subject.
_PULL_REQUEST = re.compile(r"^Merge pull request #(\d{1,9}) |\(#(\d{1,9})\)$")


class GitHistory(GitRepository):
    def commits(self, repository: str, tip: str) -> list[CommitRow]:
        """Along first parents, so that a merge has all the files of its pull request."""
        last = int(self._output("rev-list", "--count", "--first-parent", tip))
        log = self._output(
            *("log", "--first-parent", "-m", "--root", "--name-only", "--no-renames", "--no-show-signature"),
            *("-z", "--format=%x00%x00%H %ct %s", f"--max-count={MOST_COMMITS}", tip, "--"),
        )
        rows = []
        for age, entry in enumerate(filter(None, re.split(r"\0{2,}", log))):
            heading, *files = entry.split("\0")
            commit, seconds, subject = heading.split(" ", 2)
            named = _PULL_REQUEST.search(subject)
            rows.append(
                CommitRow(
                    repository,
                    commit,
                    position=last - age,
                    committed_at=datetime.fromtimestamp(int(seconds), UTC),
                    pull_request=int(named[1] or named[2]) if named else None,
                    files=[file.removeprefix("\n") for file in files if file],
                )
            )
        return rows
