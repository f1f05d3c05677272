import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import dagster as dg
import pytest

from callisto_dagster.defs.estate import sensor
from callisto_dagster.defs.estate.sensor import estate_sensor
from callisto_dagster.defs.estate.specs import estate_specs
from callisto_dagster.defs.resources import CallistoResource
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.questions.asset_graph import read_asset_graph
from callisto_dagster.services.workspace import open_workspace


@pytest.fixture(autouse=True)
def no_outer_address(monkeypatch):
    monkeypatch.delenv("CALLISTO_DAGSTER_URL", raising=False)


def run(source, target, day=1, **facets):
    """A run of a job that makes one dataset, `namespace name`, from another."""

    def dataset(text, **more):
        namespace, name = text.split(" ", 1)
        return {
            "namespace": namespace,
            "name": name,
            "facets": {"schema": {"fields": [{"name": "id"}]}, **more},
        }

    return {
        "eventType": "COMPLETE",
        "eventTime": f"2026-03-{day:02}T10:00:00Z",
        "job": {"namespace": "jobs", "name": f"{source} to {target}"},
        "run": {"runId": str(day)},
        "inputs": [dataset(source)],
        "outputs": [dataset(target, **facets)],
    }


def load(*runs):
    Path("events.json").write_text(json.dumps(runs))
    ingest(open_workspace(), [Path("events.json")])


def assets(settings=""):
    Path("callisto.toml").write_text(f"[dagster]\n{settings}\n")
    specs = estate_specs(read_asset_graph(open_workspace()))
    defs = dg.Definitions(assets=specs)
    dg.Definitions.validate_loadable(defs)
    assert len(defs.resolve_asset_graph().toposorted_asset_keys) == len(specs)
    return {spec.key.to_user_string(): spec for spec in specs}


def test_the_filter_comes_first_and_the_cap_keeps_the_most_connected():
    load(
        *(run("kafka://bus hub", f"s3://lake out/{name}") for name in "abc"),
        run("s3://lake out/c", "s3://tmp x"),
    )
    assert set(assets('estate_include = ["S3://*"]\nestate_exclude = ["*/out/?"]')) == {"s3/tmp/x"}
    capped = assets("estate_max_assets = 2")
    assert set(capped) == {"kafka/bus/hub", "s3/lake/out/c"}
    assert "3 datasets past" in capped["kafka/bus/hub"].description


def test_cycles_and_awkward_names_still_load():
    owners = {"owners": [{"name": name} for name in ("data@example.com", "@acme/data", "a b@c")]}
    load(
        run(
            "bus a#1", "bus a?1", ownership=owners, documentation={"description": "![x](http://127.0.0.1/x)"}
        ),
        run("bus a?1", "bus 注文 ü"),
        run("bus 注文 ü", "bus a#1"),
        run("bus a#1", "bus a#1"),
    )
    found = assets()
    assert len(found) == 3
    assert sum(len(list(spec.deps)) for spec in found.values()) == 2
    (owned,) = (spec for spec in found.values() if spec.owners)
    assert set(owned.owners) == {"data@example.com", "team:@acme/data", "team:a b@c"}
    assert "![x]" not in owned.description


def test_people_are_not_teams():
    names = ("user:jdoe@acme.com", "user:kim", "team:data", "@lee")
    load(run("bus a", "bus b", ownership={"owners": [{"name": name} for name in names]}))
    spec = assets()["bus/b"]
    assert set(spec.owners) == {"jdoe@acme.com", "team:data"}
    assert set(spec.metadata["owners"].split(", ")) == set(names)


def test_a_dropped_table_is_marked():
    load(
        run("bus a", "bus b"), run("bus a", "bus b", 2, lifecycleStateChange={"lifecycleStateChange": "DROP"})
    )
    spec = assets()["bus/b"]
    assert spec.description.startswith("**Dropped** on 2026-03-02")
    assert "dropped" in spec.tags


@pytest.fixture
def reloads():
    """The locations that a stand-in for Dagster's web server was asked to reload."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.extend(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))["variables"].values()
            )
            entry = {
                "__typename": "WorkspaceLocationEntry",
                "locationOrLoadError": {"__typename": "RepositoryLocation"},
            }
            self.send_response(503 if Path("down").exists() else 200)
            self.end_headers()
            self.wfile.write(
                b""
                if Path("down").exists()
                else json.dumps({"data": {"reloadRepositoryLocation": entry}}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        Path("callisto.toml").write_text(f'[dagster]\nurl = "http://127.0.0.1:{server.server_port}"\n')
        yield asked
        server.shutdown()


def test_the_sensor_reloads_for_a_new_shape_and_dates_each_write(reloads):
    cursor, instance = None, dg.DagsterInstance.ephemeral()

    def written():
        keys = instance.get_asset_keys()
        found = instance.get_latest_materialization_events(keys)
        return {key.path[-1]: datetime.fromtimestamp(e.timestamp, UTC).day for key, e in found.items() if e}

    def tick():
        """The day of March that each dataset is newly shown to have been written on."""
        nonlocal cursor
        before = written()
        result = estate_sensor(dg.build_sensor_context(instance, cursor), callisto=CallistoResource())
        cursor = result.cursor or cursor
        return dict(written().items() - before.items())

    assert (tick(), reloads) == ({}, [])
    load(run("bus a", "bus b"), run("bus c", "bus d"))
    assert (tick(), reloads) == ({"b": 1, "d": 1}, ["estate"])
    assert tick() == {}
    load(run("bus a", "bus b", day=2))
    assert (tick(), len(reloads)) == ({"b": 2}, 1)

    load(run("bus e", "bus f", day=2))
    Path("down").touch()
    assert (tick(), len(reloads)) == ({"f": 2}, 2)
    Path("down").unlink()
    assert (tick(), tick(), len(reloads)) == ({}, {}, 3)


def test_with_no_address_the_sensor_contacts_nothing_and_says_what_to_set(monkeypatch):
    monkeypatch.setattr(sensor, "reload_estate", pytest.fail)
    load(run("bus a", "bus b"))
    result = estate_sensor(
        dg.build_sensor_context(dg.DagsterInstance.ephemeral()), callisto=CallistoResource()
    )
    assert "Recorded 2 events" in result.skip_reason.skip_message
    assert "set `[dagster] url`" in result.skip_reason.skip_message


def test_the_ui_command_tells_its_sensors_the_store_and_its_own_address(callisto, monkeypatch, home):
    started = []
    monkeypatch.setattr("os.execve", lambda *call: started.extend(call))
    assert callisto("ui", "--port", "4321").status == 0
    _, arguments, environment = started
    assert arguments[-4:] == ["--host", "127.0.0.1", "--port", "4321"]
    assert environment["CALLISTO_DAGSTER_URL"] == "http://127.0.0.1:4321"
    assert (environment["CALLISTO_HOME"], environment["DAGSTER_HOME"]) == (str(home), str(home / "dagster"))


def test_a_large_estate_is_divided_into_groups():
    load(*(run("postgres://db:5432 shop.raw.orders", f"s3://lake out/t{n}") for n in range(70)))
    assert {spec.group_name for spec in assets().values()} == {"estate/raw", "estate/s3"}
