"""Tells the head of a change what its base held."""

from uuid import uuid4

from callisto_dagster.readers.dbt.project.sides import SideFingerprints


class Earlier:
    """One for each side. Both sides make the same calls, and only the head's can answer True."""

    def __init__(self, sides: SideFingerprints) -> None:
        self._sides = sides
        self._side = uuid4().hex
        self._is_head = self.differs("side", self._side)

    def lacked(self, key: str) -> bool:
        """Whether the base did not ask about this key."""
        return not self.differs(key, self._side) and self._is_head

    def differs(self, key: str, value: str) -> bool:
        """Whether the base gave this key another value."""
        self._sides.note(key, value)
        return self._sides.is_edited(key)
