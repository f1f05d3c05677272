"""Lets the head of a change compare its values with those of the base, which is read first."""

from collections import defaultdict


class SideValues:
    """One for each side, over one shared record. Both sides must make the same calls."""

    def __init__(self, base: "SideValues | None") -> None:
        self._side = "head" if base else "base"
        self._values: dict[str, list[str]] = base._values if base else defaultdict(list)

    def note(self, key: str, value: str) -> None:
        self._values[key].append(value)

    def is_latest(self, key: str, value: str) -> bool:
        return self._values[key][-1] == value

    def is_edited(self, key: str) -> bool:
        return len(set(self._values[key])) > 1

    def differs(self, key: str, value: str) -> bool:
        """Notes the value. True if the base noted another under this key."""
        self.note(key, value)
        return self.is_edited(key)

    def is_new(self, key: str) -> bool:
        """Notes the key. True if this is the head, and the base did not note it."""
        return not self.differs(key, self._side) and self._side == "head"
