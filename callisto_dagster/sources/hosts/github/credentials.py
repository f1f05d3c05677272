"""Reads GitHub's address and our credentials from the config and the environment."""

import os
from dataclasses import dataclass, field

from callisto_dagster.model.config.repositories import check_api_url
from callisto_dagster.model.config.root import Config
from callisto_dagster.model.errors import ConfigError

HOW_TO_SIGN_IN = "Set GITHUB_TOKEN, or `app_id` under [github] and GITHUB_APP_PRIVATE_KEY."
_PUBLIC_API = "https://api.github.com"


@dataclass(frozen=True)
class Credentials:
    url: str
    # Who a token comments as, if GitHub will not say.
    login: str
    token: str | None = field(default=None, repr=False)
    app_id: int | str | None = None
    private_key: str | None = field(default=None, repr=False)
    # An App is configured, but the token is used in its place.
    lacks_app_key: bool = False


def can_sign_in(config: Config) -> bool:
    return bool(config.github.app_id or _token())


def _lacks_app_key(config: Config) -> bool:
    """Whether GITHUB_TOKEN is used though an App is configured, as in a workflow, which lacks its key."""
    path = config.github.private_key_path
    has_key = os.access(config.path(path), os.F_OK) if path else os.environ.get("GITHUB_APP_PRIVATE_KEY")
    return bool(config.github.app_id and _token() and not has_key)


def read_credentials(config: Config) -> Credentials:
    github = config.github
    url = (github.url or _url_from_environment()).rstrip("/")
    if github.app_id and not _lacks_app_key(config):
        return Credentials(url, github.login, app_id=github.app_id, private_key=_private_key(config))
    token = _token()
    if token and not (token.isascii() and token.isprintable()):
        raise ConfigError("GITHUB_TOKEN holds characters that no token has", next_step="Copy it again.")
    return Credentials(url, github.login, token=token, lacks_app_key=bool(github.app_id))


def _token() -> str | None:
    return os.environ.get("GITHUB_TOKEN", "").strip() or None


def _url_from_environment() -> str:
    url = os.environ.get("GITHUB_API_URL") or _PUBLIC_API
    try:
        check_api_url(url)
    except ValueError as error:
        raise ConfigError(str(error), place="GITHUB_API_URL") from error
    return url


def _private_key(config: Config) -> str:
    if config.github.private_key_path:
        file = config.path(config.github.private_key_path)
        try:
            return file.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            next_step = "Correct `private_key_path` under [github]."
            raise ConfigError(str(error.strerror), place=str(file), next_step=next_step) from error
    if key := os.environ.get("GITHUB_APP_PRIVATE_KEY"):
        # Secret stores that hold one line keep a key's line breaks as \n.
        return key.replace("\\n", "\n")
    next_step = (
        "Set GITHUB_APP_PRIVATE_KEY to the text of its .pem file, or `private_key_path` under [github]."
    )
    raise ConfigError("the GitHub App has no private key", next_step=next_step)
