"""Turns what delta-rs and polars raise into one line that says whether a table is damaged or out of reach."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from deltalake.exceptions import DeltaError
from polars.exceptions import PanicException, PolarsError

from callisto_dagster.model.errors import DamageError, StoreError

# What a lazy scan raises, wherever it is collected, when one of its files cannot be read.
SCAN_FAILURES = (OSError, PolarsError, PanicException)

_OS_ERROR = re.compile(r"\(os error (\d+)\)")
# delta-rs draws its chain of causes in colour, and may add a backtrace.
_CAUSE = re.compile(r"\s*\x1b\[\d+m↳\x1b\[0m")
_BACKTRACE = re.compile(r"\n\s+0: .*", re.DOTALL)


@contextmanager
def store_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (DeltaError, OSError) as error:
        next_step = "Check CALLISTO_HOME, its permissions and its free space, then run the command again."
        if "://" in url:
            next_step = "Check CALLISTO_HOME, [aws] and the bucket's permissions, then run the command again."
        raise StoreError(_in_one_line(error), place=url, next_step=next_step) from error


@contextmanager
def read_errors(url: str) -> Iterator[None]:
    """Wraps a plain read, where any failure but a lack of access means that the table is damaged."""
    with store_errors(url):
        try:
            yield
        except (DeltaError, FileNotFoundError, PolarsError, PanicException) as error:
            raise DamageError(f"the table is damaged ({_in_one_line(error)})", place=url) from error


def _in_one_line(error: BaseException) -> str:
    if found := _OS_ERROR.search(str(error)):
        return os.strerror(int(found[1]))
    return " ".join(_CAUSE.sub(":", _BACKTRACE.sub("", str(error))).split())
