"""`[github]`: how to reach GitHub, and how to comment."""

from urllib.parse import urlsplit

from callisto_dagster.model.config.section import Section

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
MIN_POLL_SECONDS = 15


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
