"""Libraries that only some users need are extras, imported when they are first used."""

from collections.abc import Iterator
from contextlib import contextmanager

from callisto_dagster.model.errors import ConfigError


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the import of an extra's library, so that its absence names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        next_step = f"Install it from Callisto's checkout with `pip install '.[{extra}]'`."
        raise ConfigError(f"this needs the `{extra}` extra ({error})", next_step=next_step) from None
