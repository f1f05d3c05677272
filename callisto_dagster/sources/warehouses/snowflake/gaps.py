"""What a read could not see. A missing grant is a gap; a statement that failed is a problem."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from callisto_dagster.model.config.sources import SnowflakeAccount
from callisto_dagster.sources.warehouses.snowflake import views
from callisto_dagster.sources.warehouses.snowflake.grants import remedy
from callisto_dagster.sources.warehouses.snowflake.session import Refused
from callisto_dagster.sources.warehouses.snowflake.usage_view import UsageView


class GapLog:
    def __init__(self, account: SnowflakeAccount, progress: Callable[[str], None]) -> None:
        self.gaps: list[str] = []
        self.problems: list[str] = []
        self._account, self._progress = account, progress

    @contextmanager
    def trying(self, view: UsageView) -> Iterator[None]:
        """Records a missing grant as a gap. It is also a problem if the view is essential."""
        self._progress(f"{self._account.namespace}: {view.title}")
        try:
            yield
        except Refused as error:
            if not error.denied:
                self.fail(view, error)
                return
            self.add(view, f"cannot be read, so {view.cost}")
            if view in views.ESSENTIAL:
                self.problems.append(f"{error.place}: {self.gaps[-1]}")

    def add(self, view: UsageView, words: str, fix: str | None = None) -> None:
        self.gaps.append(f"{view.title} {words}. {fix or remedy(view, self._account)}")

    def fail(self, view: UsageView, error: Refused) -> None:
        self.problems.append(f"{error.place}: {view.title} failed: {error.problem}")
