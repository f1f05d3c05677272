"""Each template's fingerprint on every side that is being read, for choices that both must share."""

from collections import defaultdict


class SideFingerprints:
    def __init__(self) -> None:
        self._fingerprints: dict[str, list[str]] = defaultdict(list)

    def note(self, id: str, fingerprint: str) -> None:
        """Called for the base and then for the head."""
        self._fingerprints[id].append(fingerprint)

    def is_latest(self, id: str, fingerprint: str) -> bool:
        return self._fingerprints[id][-1] == fingerprint

    def is_edited(self, id: str) -> bool:
        return len(set(self._fingerprints[id])) > 1
