"""The base of every config section."""

from msgspec import Struct


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """Refuses unknown keys. Raise ValueError in `__post_init__` to refuse a value, with the remedy."""
