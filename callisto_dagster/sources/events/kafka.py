"""OpenLineage events on Kafka topics. Each refresh reads up to where the topics ended when it began.

Each store keeps its own offsets. A consumer group's would be shared by every store with the same config.
"""

import io
import logging
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from callisto_dagster.model.config.sources import Kafka, kafka_secrets
from callisto_dagster.model.errors import SourceError
from callisto_dagster.model.extras import needs_extra
from callisto_dagster.model.tables.events import KafkaOffsetRow
from callisto_dagster.model.units import plural
from callisto_dagster.sources.events.split import JsonItem, split_json

with needs_extra("kafka"):
    from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

TIMEOUT_SECONDS = 15


class Topics:
    def __init__(self, consumer: Any, settings: Kafka, stored: Iterable[KafkaOffsetRow]) -> None:
        self._consumer, self._cluster = consumer, settings.bootstrap_servers
        partitions = [part for topic in settings.topics for part in self._partitions(topic)]
        known = {
            (row.topic, row.partition): row.next_offset for row in stored if row.cluster == self._cluster
        }
        self._next: dict[tuple[str, int], int] = {}
        # For each partition with something unread, the offset at which to stop.
        self.ends: dict[tuple[str, int], int] = {}
        self.problems: list[str] = []
        for key in partitions:
            low, high = consumer.get_watermark_offsets(TopicPartition(*key), timeout=TIMEOUT_SECONDS)
            offset = known.get(key, low)
            if offset < low:
                self.problems.append(
                    f"kafka:{key[0]}/{key[1]}: the broker deleted {plural(low - offset, 'message')} before "
                    "a refresh came. Refresh more often, or raise the topic's retention."
                )
            # An offset past the end belongs to an earlier topic of the same name.
            self._next[key] = offset if low <= offset <= high else low
            if self._next[key] < high:
                self.ends[key] = high

    def messages(self) -> Iterator[tuple[str, Iterator[JsonItem]]]:
        """Each unread message's place and its events."""
        # Assigned, not subscribed: members of a group would share the partitions among them.
        self._consumer.assign([TopicPartition(*key, self._next[key]) for key in self.ends])
        unread, heard_at = set(self.ends), time.monotonic()
        while unread:
            message = self._consumer.poll(1)
            if message is None:
                if time.monotonic() - heard_at > TIMEOUT_SECONDS:
                    raise KafkaException("the brokers stopped answering")
                continue
            key, heard_at = (message.topic(), message.partition()), time.monotonic()
            if message.error() and message.error().code() != KafkaError._PARTITION_EOF:
                raise KafkaException(message.error())
            # The end of a partition comes as a message too; transaction markers leave gaps before it.
            self._next[key] = message.offset() + (0 if message.error() else 1)
            if message.error() or self._next[key] >= self.ends[key]:
                unread.discard(key)
            if not message.error():
                yield (
                    f"kafka:{key[0]}/{key[1]}/{message.offset()}",
                    split_json(io.BytesIO(message.value() or b"")),
                )

    def offsets(self) -> list[KafkaOffsetRow]:
        """The offsets to resume from. Store them only after every event yielded so far is stored."""
        return [KafkaOffsetRow(self._cluster, *key, offset) for key, offset in self._next.items()]

    def _partitions(self, topic: str) -> list[tuple[str, int]]:
        metadata = self._consumer.list_topics(topic, timeout=TIMEOUT_SECONDS)
        self._cluster = metadata.cluster_id or self._cluster
        found = metadata.topics[topic]
        if found.error:
            raise KafkaException(f"topic {topic}: {found.error.str()}")
        return [(topic, number) for number in found.partitions]


@contextmanager
def open_topics(settings: Kafka, stored: Iterable[KafkaOffsetRow] = ()) -> Iterator[Topics]:
    """A partition with no stored offset is read from its oldest message."""
    options: dict[str, Any] = {
        **settings.options,
        **kafka_secrets(os.environ),
        "bootstrap.servers": settings.bootstrap_servers,
        "group.id": settings.group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "logger": logging.getLogger("kafka"),
    }
    try:
        consumer = Consumer(options)
        try:
            yield Topics(consumer, settings, stored)
        finally:
            consumer.close()
    except KafkaException as error:
        cause = error.args[0].str() if isinstance(error.args[0], KafkaError) else error.args[0]
        next_step = "Check [events.kafka], and that the group may read the topics."
        raise SourceError(
            f"Kafka cannot be read: {cause}", place=settings.bootstrap_servers, next_step=next_step
        ) from None
