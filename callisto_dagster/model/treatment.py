"""What SQL does to a value that bears on whether it can be read back."""

from typing import Literal, get_args

# From the most to the least that is left of the value. MAX and LISTAGG leave it `plain`.
Treatment = Literal[
    "decrypted", "decoded", "plain", "encoded", "encrypted", "summarised", "masked", "hashed", "counted"
]

# Those that OpenLineage calls masking.
MASKING: frozenset[Treatment] = frozenset({"encrypted", "masked", "hashed", "counted"})
TREATMENT_RANK: dict[Treatment, int] = {one: at for at, one in enumerate(get_args(Treatment))}

# A step is undone only by one of its own strength: decoding does not decrypt, and nothing undoes a hash.
_STRENGTH: dict[Treatment, int] = {
    "plain": 0, "encoded": 1, "decoded": 1, "encrypted": 2, "decrypted": 2,
    "summarised": 3, "masked": 4, "hashed": 5, "counted": 6,
}  # fmt: skip


def combined(first: Treatment, then: Treatment) -> Treatment:
    """
    >>> combined("encrypted", "decrypted"), combined("encrypted", "encoded"), combined("hashed", "decrypted")
    ('decrypted', 'encrypted', 'hashed')
    """
    return then if _STRENGTH[then] >= _STRENGTH[first] else first
