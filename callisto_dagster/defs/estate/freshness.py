"""When each dataset of the estate was last written and read, as events on its asset."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

import dagster as dg
from xxhash import xxh32_hexdigest

from callisto_dagster.defs.estate.specs import asset_keys
from callisto_dagster.services.questions.asset_graph import AssetGraph, Member


@dataclass(frozen=True)
class Written:
    key: dg.AssetKey
    at: datetime

    def report(self, instance: dg.DagsterInstance) -> None:
        # The public call stamps an event with the present, which would show a stale table as fresh.
        from dagster._core.events import StepMaterializationData

        made = StepMaterializationData(dg.AssetMaterialization(self.key, "Written outside Dagster."))
        event = dg.DagsterEvent(dg.DagsterEventType.ASSET_MATERIALIZATION.value, "", event_specific_data=made)
        instance.report_dagster_event(event, run_id="", timestamp=self.at.timestamp())


@dataclass(frozen=True)
class Read:
    key: dg.AssetKey
    # By the day, so that a busy table does not add an event to each refresh.
    day: str

    def report(self, instance: dg.DagsterInstance) -> None:
        instance.report_runless_asset_event(dg.AssetObservation(self.key, metadata={"last read": self.day}))


def latest_events(estate: AssetGraph) -> dict[str, Written | Read]:
    """Each under a short hash, by which the sensor remembers having reported it."""
    keys = asset_keys(estate)
    events = (event for member in estate.members for event in _events(keys[member.row.dataset], member))
    return {xxh32_hexdigest(repr(event).encode()): event for event in events}


def _events(key: dg.AssetKey, member: Member) -> Iterator[Written | Read]:
    if member.row.last_written_at:
        yield Written(key, member.row.last_written_at)
    if read_at := member.consumer.last_used_at if member.consumer else member.row.last_read_at:
        yield Read(key, f"{read_at:%Y-%m-%d}")
