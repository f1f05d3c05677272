"""`[[repositories]]`, `[[tableau]]` and `[github]`: where code is, and how to comment on changes to it."""

import re
from typing import Any
from urllib.parse import urlsplit

from callisto_dagster.model.code import LookerConnection, ReadOptions
from callisto_dagster.model.config.section import Section

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
MIN_POLL_SECONDS = 15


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
    # Where a file's path names its table, such as `sql/{schema}/{table}/query.sql`.
    table_paths: tuple[str, ...] = ()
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
    # The namespace behind each Looker connection, alone or with a default database and schema.
    connections: dict[str, str | LookerConnection] = {}

    def __post_init__(self) -> None:
        for pattern in self.table_paths:
            table_path_pattern(pattern)

    def read_options(self) -> ReadOptions:
        """The options that config gives. The caller adds packages, manifests and the catalog's jobs."""
        return ReadOptions(
            dialect=self.dialect,
            default_db=self.database,
            default_schema=self.schema,
            include=self.include,
            exclude=self.exclude,
            table_paths=self.table_paths,
            dbt_target=self.dbt_target,
            variables=self.variables,
            env=self.env,
            connections={
                name.lower(): LookerConnection(one) if isinstance(one, str) else one
                for name, one in self.connections.items()
            },
        )


class TableauFolder(Section, frozen=True):
    """A folder of workbooks and data sources."""

    path: str
    # The warehouse that they read, where their own connections do not tell.
    namespace: str | None = None
    owner: str | None = None


def table_path_pattern(pattern: str) -> re.Pattern[str]:
    """
    >>> table_path_pattern("*/{schema}/{table}.sql").search("etl/daily/mart/orders.sql").groupdict()
    {'schema': 'mart', 'table': 'orders'}
    """
    parts = re.findall(r"\{(.*?)\}", pattern)
    if sorted(parts) not in (["table"], ["schema", "table"], ["database", "schema", "table"]):
        raise ValueError(
            f"the table path `{pattern}` must hold {{table}}, and may hold {{schema}} and then {{database}}, "
            "each once"
        )
    pieces = (
        {"*": "[^/]*", "**/": "(?:[^/]+/)*"}.get(piece)
        or (f"(?P<{piece[1:-1]}>[^/]+?)" if piece.startswith("{") else re.escape(piece))
        for piece in re.split(r"(\{.*?\}|\*\*/|\*)", pattern.lstrip("/"))
    )
    return re.compile(f"(?:^|/){''.join(pieces)}$")


class GitHub(Section, frozen=True):
    # The API's address. By default GITHUB_API_URL, which Actions sets, else github.com's.
    url: str | None = None
    # Sign in as this App, with the key in GITHUB_APP_PRIVATE_KEY or in the file. With neither, GITHUB_TOKEN.
    app_id: int | str | None = None
    private_key_path: str | None = None
    # The author of GITHUB_TOKEN's comments, for an App's or a workflow's token, which cannot ask.
    login: str = "github-actions[bot]"
    # Make and store reports, and post nothing.
    dry_run: bool = False
    # Notify the owners of what breaks, where they are written as @user or @org/team.
    mention_owners: bool = False
    # Where people reach `callisto serve`; comments link to it.
    public_url: str | None = None
    poll_seconds: int = 60

    def __post_init__(self) -> None:
        if self.url is not None:
            check_api_url(self.url)
        if self.public_url is not None and urlsplit(self.public_url).scheme not in ("http", "https"):
            raise ValueError("`public_url` must start with https:// or http://")
        if self.private_key_path and not self.app_id:
            raise ValueError("`private_key_path` needs the App's `app_id` beside it")
        if self.poll_seconds < MIN_POLL_SECONDS:
            raise ValueError(f"`poll_seconds` must be {MIN_POLL_SECONDS} or more")


def check_api_url(url: str) -> None:
    parts = urlsplit(url)
    encrypted = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
    if not (encrypted and parts.hostname) or parts.username:
        raise ValueError("`url` must be an https:// address with no login, such as https://HOST/api/v3")
    if parts.hostname in ("github.com", "www.github.com"):
        raise ValueError("`url` is the API's address: for github.com, leave it out")
