"""Reads the recent commits of each local clone, so that job versions can be traced to them."""

import msgspec
import polars as pl

from callisto_dagster.model.errors import noting_failure
from callisto_dagster.model.outcome import Outcome
from callisto_dagster.model.tables.runtime import COMMITS
from callisto_dagster.services.derive.step import Step
from callisto_dagster.services.workspace import Workspace
from callisto_dagster.sources.hosts.git.repository import GitRepository


def _run(workspace: Workspace, cursor: str | None) -> Outcome:
    clones = [
        (entry, workspace.config.path(entry.path)) for entry in workspace.config.repositories if entry.path
    ]
    if not clones:
        return Outcome(skipped="no [[repositories]] entry has a local `path`")
    tips, read = msgspec.json.decode(cursor or "{}", type=dict[str, str]), 0
    problems: list[str] = []
    for entry, folder in clones:
        with noting_failure(problems), GitRepository(folder) as git:
            tip = git.resolve(entry.branch or git.default_branch())
            if tips.get(entry.name) != tip:
                rows = git.commits(entry.name, tip)
                workspace.store.replace(COMMITS, rows, pl.col("repository") == entry.name)
                tips[entry.name], read = tip, read + len(rows)
    return Outcome({"commits read": read}, problems, cursor=msgspec.json.encode(tips).decode())


STEP = Step("commits", "sources", writes=(COMMITS,), run=_run)
