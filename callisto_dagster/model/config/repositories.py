"""`[[repositories]]`: a repository that holds pipeline code."""

from typing import Any

from callisto_dagster.model.code import ReadOptions
from callisto_dagster.model.config.section import Section


class Repository(Section, frozen=True):
    # OWNER/REPO on GitHub. With `path` it is only a label.
    name: str
    # A local clone, read in place of GitHub.
    path: str | None = None
    # The branch that production runs; by default the repository's default branch.
    branch: str | None = None
    dialect: str | None = None
    # Where unqualified names point; also dbt's `target.database` and `target.schema`.
    database: str | None = None
    schema: str | None = None
    # Patterns as in .gitignore. They choose among SQL, Python and Avro files, and whole dbt projects.
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    # dbt's --vars, Airflow's `params` and `var`, and migration placeholders.
    variables: dict[str, Any] = {}
    # All that `env_var` can see. Pull requests can read these: put no secret here.
    env: dict[str, str] = {}
    # The output of profiles.yml to render with; by default the one that is named like production.
    dbt_target: str | None = None
    # A folder of dbt packages, laid out as `dbt deps` leaves it.
    dbt_packages: str | None = None
    # The GitHub Actions artifact that holds the head commit's manifest.json.
    manifest_artifact: str | None = None

    def read_options(self) -> ReadOptions:
        """The caller adds what has to be opened or looked up: packages, manifests and the catalog's jobs."""
        return ReadOptions(
            dialect=self.dialect,
            default_db=self.database,
            default_schema=self.schema,
            include=self.include,
            exclude=self.exclude,
            dbt_target=self.dbt_target,
            variables=self.variables,
            env=self.env,
        )
