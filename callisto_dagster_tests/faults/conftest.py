from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest

from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.store import store
from callisto_dagster_tests.faults.estate import Estate, copy_store
from callisto_dagster_tests.faults.tables import contents, lines_of


@dataclass
class Commit:
    table: str
    # The store as a kill just after this commit would leave it.
    home: Path


@dataclass
class History:
    """Three undisturbed refreshes, one after each wave. Tests work on copies of its stores."""

    estate: Estate
    homes: list[Path]
    # Those of the second refresh.
    commits: list[Commit]
    tables: dict

    def resume(self, home, after=1):
        """A copy of the store after that wave, with all three waves waiting in its sources."""
        return self.estate.open(copy_store(self.homes[after], home))

    def final(self, table):
        return lines_of(self.estate.open(self.homes[-1]).store.frame(table))


@pytest.fixture(scope="session")
def history(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    estate, homes, commits = Estate(folder / "estate", waves=3), [], []
    workspace, write = estate.open(folder / "home"), store.write_deltalake

    def write_and_copy(target, *rows, **options):
        write(target, *rows, **options)
        if len(homes) == 1:
            name = Path(getattr(target, "table_uri", target)).name
            commits.append(Commit(name, copy_store(folder / "home", folder / f"commit-{len(commits)}")))

    with patch.object(store, "write_deltalake", write_and_copy):
        for wave in estate.waves:
            estate.deliver(wave)
            refresh(workspace)
            homes.append(copy_store(folder / "home", folder / f"after-{wave}"))
    return History(estate, homes, commits, contents(workspace))
