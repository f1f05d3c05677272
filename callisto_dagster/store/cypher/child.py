"""The process that runs one query: the graph file is its argument, the query its input, JSON its output."""

import resource
import sys
from contextlib import suppress
from typing import Any

import msgspec

from callisto_dagster.model.property_graph import QueryResult

MAX_ROWS = 10_000
MAX_ANSWER_BYTES = 20_000_000
MEMORY_BYTES = 2 * 2**30


def _limit(kind: int, most: int) -> None:
    with suppress(ValueError):  # macOS refuses some limits.
        resource.setrlimit(kind, (most, most))


def _run(file: str, query: str) -> QueryResult:
    import ladybug

    # ladybug maps `max_db_size` bytes, and they count towards the memory limit below.
    database = ladybug.Database(
        file, read_only=True, buffer_pool_size=MEMORY_BYTES // 2, max_db_size=2**32, max_num_threads=1
    )
    connection = ladybug.Connection(database)
    _limit(resource.RLIMIT_DATA, 2**32 + MEMORY_BYTES)
    # Should a clause get past the guard, it finds no descriptor left to open a file or a socket with.
    for kind in (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE, resource.RLIMIT_CORE):
        _limit(kind, 0)
    result: Any = connection.execute(query)
    rows = result.get_n(MAX_ROWS)
    return QueryResult(result.get_column_names(), _plain(rows), result.has_next())


def _plain(value: Any) -> Any:
    """Drops the internal ids and the null properties of nodes and relationships."""
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "_LABEL" in value:
        hidden = ("_ID", "_SRC", "_DST", "id")
        value = {key: item for key, item in value.items() if key not in hidden and item is not None}
    return {
        str(key).lstrip("_").lower() if key in ("_LABEL", "_NODES", "_RELS") else str(key): _plain(item)
        for key, item in value.items()
    }


def main() -> None:
    try:
        answer = msgspec.json.encode(_run(sys.argv[1], sys.stdin.buffer.read().decode()), enc_hook=str)
    except (RuntimeError, MemoryError) as error:
        sys.exit(str(error) or "it needs too much memory")
    if len(answer) > MAX_ANSWER_BYTES:
        sys.exit(f"its answer is larger than {MAX_ANSWER_BYTES:,} bytes")
    sys.stdout.buffer.write(answer)


if __name__ == "__main__":
    main()
