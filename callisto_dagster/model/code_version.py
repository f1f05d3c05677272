"""A hash of the code that derives the tables. Caches and step states are valid only under it."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib.metadata import requires, version
from pathlib import Path

from xxhash import xxh3_64

_PACKAGE = Path(__file__).parents[1]
# The layers above `services`, which no step can import.
_ENTRY_POINTS = frozenset({"cli", "server", "definitions.py", "defs", "chat", "api.py"})
# Libraries that only move or show data are not hashed. All others are, including any added later.
_NOT_HASHED = re.compile(
    r"boto3|connectrpc|cryptography|dagster.*|fastapi|filelock|pygithub|requests|rich"
    r"|snowflake-connector-python|typer|uvicorn"
)


@cache
def code_version() -> str:
    """Equal on any two machines that have the same source files, libraries and minor version of Python."""
    hashed = xxh3_64(repr((sys.version_info[:2], _libraries())).encode())
    for file in _files(_PACKAGE, _ENTRY_POINTS):
        hashed.update(file.relative_to(_PACKAGE).as_posix().encode() + b"\0" + file.read_bytes())
    return hashed.hexdigest()


def _libraries() -> list[tuple[str, str]]:
    required = (line for line in requires("callisto-dagster") or () if ";" not in line)
    names = sorted(re.split(r"[^\w.-]", line)[0] for line in required)
    return [(name, version(name)) for name in names if not _NOT_HASHED.fullmatch(name)]


def _files(folder: Path, left_out: frozenset[str] = frozenset()) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.name not in left_out and not path.name.startswith((".", "__pycache__")):
            yield from _files(path) if path.is_dir() else [path]
