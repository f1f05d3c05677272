"""Lets the head of a change compare its values with those of the base, which is read first."""

from collections import defaultdict


class SideValues:
    """Both sides must make the same calls."""

    def __init__(self) -> None:
        self._values: dict[str, list[str]] = defaultdict(list)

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
