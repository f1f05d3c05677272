"""`[[snowflake]]`: an account whose metadata is read."""

import re

from callisto_dagster.model.config.section import Section

_AROUND_ACCOUNT = re.compile(r"^(snowflake|https?)://|(\.privatelink)?\.snowflakecomputing\.(com|cn).*$|/+$")


def account_namespace(written: str) -> str:
    """
    >>> account_namespace("https://ACME-PROD.snowflakecomputing.com/")
    'snowflake://acme-prod'
    """
    return "snowflake://" + _AROUND_ACCOUNT.sub("", written.strip().lower())


class SnowflakeAccount(Section, frozen=True):
    account: str
    user: str | None = None
    role: str | None = None
    warehouse: str | None = None
    # The environment variables that hold the secrets. The key is PEM text, base64 of it, or a file's path.
    private_key_env: str = "SNOWFLAKE_PRIVATE_KEY"
    passphrase_env: str = "SNOWFLAKE_PRIVATE_KEY_PASSPHRASE"
    # A programmatic access token, used where there is no key.
    token_env: str = "SNOWFLAKE_TOKEN"
    # Where to connect, if not the account's usual address.
    url: str | None = None
    # A folder of exported views, read in place of the live account.
    exports: str | None = None
    # Other spellings of the account that producers use.
    aliases: tuple[str, ...] = ()
    # The databases whose objects are read; all by default.
    databases: tuple[str, ...] = ()
    # How far back the first refresh reads.
    history_days: int = 30
    # How many queries' operator statistics are fetched, at most, in one refresh.
    operator_stats: int = 200
    # Whether a pull request's SELECT may be sent to EXPLAIN for an estimate.
    explain: bool = False

    def __post_init__(self) -> None:
        if not re.fullmatch(r"snowflake://[\w.-]+", self.namespace):
            raise ValueError('`account` must be an account identifier, such as "acme-prod"')
        if self.url and not re.match(r"https?://[^/@\s]+/?$", self.url):
            raise ValueError('`url` must be like "https://acme-prod.privatelink.snowflakecomputing.com"')
        if not 1 <= self.history_days <= 365:
            raise ValueError("`history_days` must be from 1 to 365, which is all that Snowflake keeps")
        if self.operator_stats < 0:
            raise ValueError("`operator_stats` must be 0 or more")
        for key in ("private_key_env", "passphrase_env", "token_env"):
            if not re.fullmatch(r"[A-Za-z_]\w{0,99}", getattr(self, key)):
                raise ValueError(f"`{key}` must be the name of an environment variable, not the secret")

    @property
    def namespace(self) -> str:
        return account_namespace(self.account)
