"""Whatever needs an extra that is not installed names it."""

import sys
from pathlib import Path

import pytest

from callisto_dagster.model.errors import ConfigError
from callisto_dagster.services.admin.export import publish_iceberg
from callisto_dagster.services.workspace import open_workspace

LIBRARIES = (
    *("anthropic", "confluent_kafka", "dagster_celery", "ladybug", "mcp", "openai", "pydantic_ai"),
    *("pyiceberg", "slack_bolt", "slack_sdk"),
)
# Ours that import them at the top, and so must be imported anew.
IMPORTERS = (
    "chat.llm",
    "chat.mcp_server",
    "chat.slack",
    "sources.events.kafka",
    "sources.iceberg",
    "store.cypher.build",
)


@pytest.fixture(autouse=True)
def no_extras(monkeypatch):
    for name in {*LIBRARIES, *(name for name in sys.modules if name.partition(".")[0] in LIBRARIES)}:
        monkeypatch.setitem(sys.modules, name, None)
    for name in IMPORTERS:
        monkeypatch.delitem(sys.modules, f"callisto_dagster.{name}", raising=False)


@pytest.mark.parametrize(
    ("extra", "command", "config"),
    [
        ("cypher", ["cypher", "match (n) return n"], ""),
        ("kafka", ["refresh"], '[events.kafka]\nbootstrap_servers = "127.0.0.1:1"\ntopics = ["a"]'),
        ("llm", ["ask", "what reads orders"], '[ask]\nmodel = "m"\nbase_url = "http://127.0.0.1:1"'),
        ("mcp", ["mcp"], ""),
        ("slack", ["slack"], ""),
    ],
)
def test_a_command_names_its_extra(callisto, extra, command, config):
    Path("callisto.toml").write_text(config)
    ended = callisto(*command)
    assert f"needs the {extra} extra" in (ended.out + ended.err).replace("`", "")


def test_so_does_publishing_to_iceberg():
    Path("callisto.toml").write_text("[iceberg]")
    with pytest.raises(ConfigError, match="needs the `iceberg` extra"):
        publish_iceberg(open_workspace())
