"""How a pull request is named: on the command line, in the store and as a Dagster partition."""

import re

from msgspec import Struct

from callisto_dagster.model.errors import InputError

REPOSITORY = re.compile(r"[\w-]{1,100}/(?!\.\.?(?![\w.-]))[\w.-]{1,100}", re.ASCII)
_WRITTEN = re.compile(
    rf"(?:https?://[^/]+/)?({REPOSITORY.pattern})(?:#|/pull/)([1-9]\d{{0,9}})(?:[/?#].*)?", re.ASCII
)


class PullName(Struct, frozen=True, order=True):
    repository: str
    number: int

    def __str__(self) -> str:
        return f"{self.repository}#{self.number}"


def parse_pull(written: str) -> PullName:
    """
    >>> str(parse_pull("https://github.com/acme/pipelines/pull/42/files"))
    'acme/pipelines#42'
    """
    if found := _WRITTEN.fullmatch(written.strip()):
        return PullName(found[1], int(found[2]))
    next_step = "Write OWNER/REPO#NUMBER, such as acme/pipelines#42, or paste its address."
    raise InputError(f"`{written}` does not name a pull request", next_step=next_step)
