"""Hashes that serve as ids, cache keys and fingerprints. They are stored, so no encoding here may change.

A relation is a set of rows, named by its row fingerprint. A column is a function from those rows to
values, named by its value fingerprint. Two columns hold the same data when both fingerprints agree.
"""

import msgspec
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

_MASK = (1 << 64) - 1


def digest(*parts: str) -> str:
    """64 bits over strings."""
    return xxh3_64_hexdigest("\x1f".join(parts).encode("utf-8", "surrogatepass"))


def packed_digest(*values: object) -> str:
    """128 bits over values that msgspec can encode. The order within a dict or a set does not count."""
    return xxh3_128_hexdigest(msgspec.msgpack.encode(values, order="deterministic"))


def repr_digest(*values: object) -> str:
    """128 bits over the `repr` of any values, such as parsed YAML."""
    return xxh3_128_hexdigest(repr(values).encode(errors="replace"))


def marked(tag: str, fp: str) -> str:
    """`digest(tag, fp)`, quicker where both are known to be plain text."""
    return xxh3_64_hexdigest(f"{tag}\x1f{fp}".encode())


def narrowed(rows: str, *steps: str) -> str:
    """The rows after filters or joins. Such steps commute, so their fingerprints are summed.

    >>> rows, a, b = digest("t"), digest("a"), digest("b")
    >>> narrowed(narrowed(rows, a), b) == narrowed(narrowed(rows, b), a)
    True
    """
    total = int(rows.partition("/")[0], 16)  # What follows a slash is described in `sql.records.scans`.
    for step in steps:
        total += int(step, 16)
    return (total & _MASK).to_bytes(8).hex()


def widened(rows: str, *steps: str) -> str:
    """Undoes `narrowed`."""
    return narrowed(rows, *(f"-{step}" for step in steps))
