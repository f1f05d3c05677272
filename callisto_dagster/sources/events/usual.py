"""Decodes a run event that follows the specification in one pass, and leaves its facets as text."""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from callisto_dagster.model.event_parts import ABSENT, DatasetPart
from callisto_dagster.model.secrets import special_keys

_TEXTS = "job.namespace", "job.name", "event_type", "producer"
_MOST_OTHER_TEXTS = 16
_PLAIN_KEY = re.compile(r"[\w.-]{1,100}", re.ASCII)

decode_members = msgspec.json.Decoder(dict[str, Raw]).decode


class _Exact(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """Encoding one gives back all the members that it was decoded from, and no others."""


class UsualRun(_Exact):
    run_id: str
    facets: dict[str, Raw] | UnsetType | None = UNSET


class UsualJob(_Exact):
    namespace: str
    name: str
    facets: Raw = ABSENT


class UsualDataset(DatasetPart, forbid_unknown_fields=True):
    pass


class UsualEvent(_Exact):
    event_time: str
    run: UsualRun
    job: UsualJob
    inputs: Raw = ABSENT
    outputs: list[UsualDataset] | UnsetType | None = UNSET
    event_type: str | UnsetType | None = UNSET
    producer: str | UnsetType | None = UNSET

    # Gets an event's short texts. A subclass adds a field for each other one, such as `schemaURL`.
    texts = attrgetter(*_TEXTS)


class _Decoder:
    """Producers add texts of their own to an event's members, so it learns their keys as it meets them."""

    def __init__(self) -> None:
        self._other_keys: list[str] = []
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(UsualEvent).decode

    def decode(self, text: bytes) -> UsualEvent | None:
        """None for any other JSON object. Raises ValueError or RecursionError unless the text is one."""
        try:
            event: UsualEvent = self._decode(text)
        except msgspec.ValidationError:
            return self.decode(text) if self._learn(decode_members(text)) else None
        return event

    def _learn(self, members: dict[str, Raw]) -> bool:
        if "run" not in members or special_keys(tuple(members)):
            return False
        known = {*UsualEvent.__struct_encode_fields__, *self._other_keys}
        new = [key for key in members if key not in known and _PLAIN_KEY.fullmatch(key)]
        keys = self._other_keys + [key for key in new if bytes(members[key]).startswith(b'"')]
        if not len(self._other_keys) < len(keys) <= _MOST_OTHER_TEXTS:
            return False
        names = {f"text_{number}": key for number, key in enumerate(keys)}
        wider = msgspec.defstruct(
            "WiderEvent",
            [(name, str | UnsetType, UNSET) for name in names],
            bases=(UsualEvent,),
            namespace={"texts": attrgetter(*_TEXTS, *names)},
            rename=names,
        )
        self._other_keys, self._decode = keys, msgspec.json.Decoder(wider).decode
        return True


decode_usual = _Decoder().decode
