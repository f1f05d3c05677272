"""Fingerprints: short hashes that are equal only if what they describe is equal.

A relation is a set of rows, named by its row fingerprint. A column is a function from those rows to
values, named by its value fingerprint. Two columns hold the same data when both fingerprints agree.
"""

from xxhash import xxh3_64_hexdigest

_MASK = (1 << 64) - 1


def digest(*parts: str) -> str:
    return xxh3_64_hexdigest("\x1f".join(parts).encode("utf-8", "surrogatepass"))


def marked(tag: str, fp: str) -> str:
    """`digest(tag, fp)`, quicker where both are known to be plain text."""
    return xxh3_64_hexdigest(f"{tag}\x1f{fp}".encode())


def narrowed(rows: str, *steps: str) -> str:
    """The rows after filters or joins. Such steps commute, so their fingerprints are summed.

    >>> rows, a, b = digest("t"), digest("a"), digest("b")
    >>> narrowed(narrowed(rows, a), b) == narrowed(narrowed(rows, b), a)
    True
    """
    total = int(rows, 16)
    for step in steps:
        total += int(step, 16)
    return (total & _MASK).to_bytes(8).hex()
