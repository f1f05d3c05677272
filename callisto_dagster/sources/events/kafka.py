"""OpenLineage events on Kafka topics. Each refresh reads up to where the topics ended when it began."""

import io
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from callisto_dagster.model.config.events import Kafka
from callisto_dagster.model.errors import SourceError
from callisto_dagster.model.extras import needs_extra
from callisto_dagster.sources.events.split import Item, split_json

with needs_extra("kafka"):
    from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

TIMEOUT_SECONDS = 15


class Topics:
    def __init__(self, consumer: Any, settings: Kafka) -> None:
        self._consumer = consumer
        partitions = [part for topic in settings.topics for part in self._partitions(topic)]
        # For each partition with something unread: the next offset to read, and where to stop.
        self._next: dict[tuple[str, int], int] = {}
        self.ends: dict[tuple[str, int], int] = {}
        for part in consumer.committed(partitions, timeout=TIMEOUT_SECONDS):
            low, high = consumer.get_watermark_offsets(part, timeout=TIMEOUT_SECONDS)
            start = part.offset if low <= part.offset <= high else low
            if start < high:
                self._next[part.topic, part.partition] = start
                self.ends[part.topic, part.partition] = high

    def messages(self) -> Iterator[tuple[str, Iterator[Item]]]:
        """Each unread message's place and its events."""
        # Assigned, not subscribed: the store's lock keeps readers apart, and joining a group takes seconds.
        self._consumer.assign(self._positions())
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

    def commit(self) -> None:
        """Call it only when the store has every event yielded so far."""
        if self._next:
            self._consumer.commit(offsets=self._positions(), asynchronous=False)

    def _positions(self) -> list[Any]:
        return [TopicPartition(*key, offset) for key, offset in self._next.items()]

    def _partitions(self, topic: str) -> list[Any]:
        found = self._consumer.list_topics(topic, timeout=TIMEOUT_SECONDS).topics[topic]
        if found.error:
            raise KafkaException(f"topic {topic}: {found.error.str()}")
        return [TopicPartition(topic, number) for number in found.partitions]


@contextmanager
def open_topics(settings: Kafka) -> Iterator[Topics]:
    options: dict[str, Any] = {
        **settings.options,
        "bootstrap.servers": settings.bootstrap_servers,
        "group.id": settings.group,
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
        "logger": logging.getLogger("kafka"),
    }
    if password := os.environ.get("CALLISTO_KAFKA_PASSWORD"):
        options["sasl.password"] = password
    try:
        consumer = Consumer(options)
        try:
            yield Topics(consumer, settings)
        finally:
            consumer.close()
    except KafkaException as error:
        cause = error.args[0].str() if isinstance(error.args[0], KafkaError) else error.args[0]
        next_step = "Check [events.kafka], and that the group may read the topics."
        raise SourceError(
            f"Kafka cannot be read: {cause}", place=settings.bootstrap_servers, next_step=next_step
        ) from None
