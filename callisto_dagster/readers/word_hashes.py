"""A text's words as 16-bit hashes: small enough to keep for every file, and too short to give a word away.

A text whose hashes lack that of a word does not hold the word. One that has it probably does.
"""

import re
from array import array
from binascii import crc_hqx
from collections.abc import Iterable
from itertools import repeat

_WORD = re.compile(r"\w+")
# Lowers letters, and turns all else but digits and underscores into spaces.
_ONLY_WORDS = bytes(ord(char.lower()) if _WORD.match(char) else 32 for char in map(chr, range(128))).ljust(
    256
)


def word_hash(word: str) -> int:
    """`word` is in lower case."""
    return crc_hqx(word.encode(), 0)


def word_hashes(text: str) -> bytes:
    """Packed, to be read with `unpacked`.

    >>> word_hash("orders") in unpacked(word_hashes("FROM raw.Orders"))
    True
    """
    words = (
        set(text.encode(errors="replace").translate(_ONLY_WORDS).split()) if text.isascii() else _words(text)
    )
    return array("H", sorted(map(crc_hqx, words, repeat(0)))).tobytes()


def _words(text: str) -> set[bytes]:
    """Splitting is several times as fast as the pattern, so that gets only the pieces that need it."""
    pieces = set(text.lower().split())
    return {word.encode() for word in _WORD.findall(" ".join(pieces))}


def unpacked(hashes: bytes) -> Iterable[int]:
    return memoryview(hashes).cast("H")
