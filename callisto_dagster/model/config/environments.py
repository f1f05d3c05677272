"""`[environments]` and `[runtime]`: which runs are production, and what counts as a regression."""

from callisto_dagster.model.config.section import Section
from callisto_dagster.model.names import Environment


class EnvironmentRule(Section, frozen=True):
    """Runs that match every pattern given. `*` stands for any text, `{pr}` for a pull request's number."""

    environment: Environment
    # The full name of a dataset that the run writes.
    writes: str | None = None
    job_namespace: str | None = None
    job: str | None = None
    branch: str | None = None

    def __post_init__(self) -> None:
        if not (self.writes or self.job_namespace or self.job or self.branch):
            raise ValueError("a rule needs at least one of `writes`, `job_namespace`, `job` and `branch`")


class Environments(Section, frozen=True):
    # The first that matches decides; the built-in ones come after these.
    rules: tuple[EnvironmentRule, ...] = ()


class Runtime(Section, frozen=True):
    # The smallest step up that is listed as a regression.
    regression_ratio: float = 1.3
    # How far back from the newest execution to look for them.
    regression_days: int = 90

    def __post_init__(self) -> None:
        if not self.regression_ratio > 1:
            raise ValueError("`regression_ratio` must be above 1; 1.3 means 30% more")
        if not 1 <= self.regression_days <= 3650:
            raise ValueError("`regression_days` must be between 1 and 3650")
