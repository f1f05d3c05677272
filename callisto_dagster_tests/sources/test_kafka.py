"""Kafka's offsets and secrets, against librdkafka's mock cluster."""

import json

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from msgspec.structs import replace

from callisto_dagster.model.errors import ConfigError
from callisto_dagster.model.tables.events import KAFKA_OFFSETS, RAW_EVENTS, RAW_REJECTS
from callisto_dagster.services.derive.step import run_step
from callisto_dagster.services.ingest.receive import arrivals
from callisto_dagster.services.steps.events import STEP
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster.sources.events import kafka
from callisto_dagster_tests.events import event


class Cluster:
    def __init__(self, folder):
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
        (broker,) = self._producer.list_topics(timeout=10).brokers.values()
        self.address = f"{broker.host}:{broker.port}"
        self.config = f'[events.kafka]\nbootstrap_servers = "{self.address}"\ntopics = ["lineage"]\n'
        (folder / "callisto.toml").write_text(self.config)

    def send(self, *runs, partition=0):
        for run in runs:
            text = json.dumps(event(run=run), separators=("\n,", ":"))
            self._producer.produce("lineage", text, partition=partition)
        self._producer.flush(10)

    def group(self):
        return Consumer({"bootstrap.servers": self.address, "group.id": "callisto", "log_level": 0})


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path)


def read(home=None):
    workspace = open_workspace(home=home)
    outcome = run_step(workspace, STEP)
    assert (outcome.problems, workspace.store.count(RAW_REJECTS)) == ([], 0)
    return sorted(workspace.store.frame(RAW_EVENTS)["run_id"]), outcome.facts["duplicates"]


def test_each_store_has_its_own_offsets(cluster, tmp_path):
    cluster.send("a")
    cluster.send("b", partition=1)
    assert read(tmp_path / "laptop") == (["a", "b"], 0)
    assert arrivals(open_workspace())
    assert read() == (["a", "b"], 0)
    assert arrivals(open_workspace()) is None
    cluster.send("c")
    assert read(tmp_path / "laptop") == read() == (["a", "b", "c"], 0)


def test_the_group_s_offsets_are_neither_trusted_nor_moved(cluster):
    cluster.send("taken by another store", "a")
    group = cluster.group()
    group.commit(offsets=[TopicPartition("lineage", 0, 1)], asynchronous=False)
    assert read() == (["a", "taken by another store"], 0)
    assert group.committed([TopicPartition("lineage", 0)], timeout=10)[0].offset == 1
    group.close()


def test_offsets_of_another_cluster_or_an_earlier_topic_are_not_used(cluster, tmp_path, workspace):
    cluster.send("a")
    read()
    other = Cluster(tmp_path)
    other.send("b", "c")
    assert read() == (["a", "b", "c"], 0)
    workspace.store.replace(
        KAFKA_OFFSETS, [replace(row, next_offset=9) for row in workspace.store.rows(KAFKA_OFFSETS)]
    )
    other.send("d")
    assert read() == (["a", "b", "c", "d"], 2)


def test_messages_that_expired_unread_are_reported(cluster):
    cluster.send("a")
    read()
    for _ in range(8):  # The mock keeps 5 MB of a partition.
        cluster.send("x" * 900_000)
    outcome = run_step(open_workspace(), STEP)
    assert ["the broker deleted" in problem for problem in outcome.problems] == [True]


@pytest.mark.parametrize(
    "key", ["sasl.password", "ssl.key.password", "ssl.keystore.password", "sasl.oauthbearer.client.secret"]
)
def test_a_secret_setting_comes_from_the_variable_that_its_refusal_names(cluster, tmp_path, monkeypatch, key):
    (tmp_path / "other.toml").write_text(f'{cluster.config}options = {{ "{key}" = "hunter2" }}')
    with pytest.raises(ConfigError) as refused:
        open_workspace(tmp_path / "other.toml")
    assert "hunter2" not in str(refused.value)
    (variable,) = (word for word in str(refused.value).split() if word.startswith("CALLISTO_"))
    monkeypatch.setenv(variable, "hunter2")
    monkeypatch.setenv("CALLISTO_KAFKA_SERVICE_HOST", "set by Kubernetes")
    given = {}
    monkeypatch.setattr(kafka, "Consumer", lambda options: given.update(options) or Consumer(options))
    cluster.send("a")
    assert arrivals(open_workspace())
    assert given[key] == "hunter2"
