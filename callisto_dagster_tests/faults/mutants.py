"""Seeded, odd variations of good input: events, config files and SQL."""

import copy
import json
import random
import re
from collections import defaultdict
from pathlib import Path

import callisto_dagster
from callisto_dagster_tests.events import dataset, event

ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 1e308, 2**62 - 1, 2**63 - 1, 2**64, 10**400),
    *([], [None], [[]], ["a"], [{}], {}, {"": ""}, {"_deleted": True}),
]
ODD_TEXTS = [
    *(
        "",
        " ",
        ".",
        "..",
        "a..b",
        "a.b.c.d.e",
        "/",
        "//",
        "://",
        '"',
        '"a',
        '""',
        "`",
        "[",
        "(",
        "*",
        "%",
        "\\",
    ),
    *(
        "@",
        "@a",
        "_",
        "\0",
        "a\nb",
        "İß",
        "😀",
        "²",
        "٣",
        "x" * 3_000,
        "9" * 5_000,
        "-1",
        "1e999",
        "NaN",
        "{}",
    ),
    *("s3://", "s3://[", "file:", "http://[::1", "jdbc:", "snowflake://", "postgres://a:b:c", "arn:aws:glue"),
    *("select", "select * from", "create table t as select * from t", "drop table a.b.c.d", "{{ x }}"),
]
ODD_TIMES = [
    "0001-01-01T00:00:00Z",
    "9999-12-31T23:59:59Z",
    "1970-01-01",
    "1900-01-01",
    "2199-12-31T23:59:59Z",
]


def rich_event():
    """One with the facets that Callisto reads and the sample lacks."""
    source = {"namespace": "s3://lake", "name": "orders", "field": "id"}
    lineage = {"inputFields": [source | {"transformations": [{"type": "DIRECT", "subtype": "IDENTITY"}]}]}
    table = {"namespace": "hive://meta", "name": "db.orders", "type": "TABLE"}
    facets = {
        "schema": {"fields": [{"name": "id", "type": "struct", "fields": [{"name": "a", "type": "int"}]}]},
        "symlinks": {"identifiers": [table]},
        "lifecycleStateChange": {"lifecycleStateChange": "RENAME", "previousIdentifier": table},
        "columnLineage": {"fields": {"id": lineage}, "dataset": [source]},
        "tags": {"tags": [{"key": "pii", "value": "yes", "field": "id"}]},
        "dataQualityAssertions": {"assertions": [{"assertion": "unique", "success": False, "column": "id"}]},
        "dbt_model": {"config": {"materialized": "incremental"}},
    }
    job = {
        "sql": {"query": "insert into db.totals select id from db.orders", "dialect": "spark"},
        "dbt_node": {"unique_id": "model.shop.totals", "alias": "totals", "original_file_path": "t.sql"},
        "sourceCodeLocation": {"url": "https://a.test/a/b/blob/1234567/t.sql", "branch": "main"},
    }
    run = {
        "parent": {"job": {"namespace": "etl", "name": "dag"}, "run": {"runId": "p"}},
        "externalQuery": {"externalQueryId": "q", "source": "snowflake://acme"},
        "durationNs": "5000000",
        "recordsWritten": "5",
    }
    counts = {"rowCount": 5, "size": 50}
    return event(
        run_facets=run,
        job_facets=job,
        inputs=[dataset("orders", "s3://lake", inputFacets={"inputStatistics": counts})],
        outputs=[dataset("totals", "s3://lake", facets=facets, outputFacets={"outputStatistics": counts})],
    )


def _paths(value, path=()):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        if key not in ("_producer", "_schemaURL"):
            yield (*path, key)
            yield from _paths(member, (*path, key))


def _spoiled(original, path, chance):
    holder = changed = json.loads(json.dumps(original))
    for key in path[:-1]:
        holder = holder[key]
    old = holder[path[-1]]
    if str(path[-1]).endswith("Time"):
        holder[path[-1]] = chance.choice(ODD_TIMES)
    elif isinstance(old, str) and chance.random() < 0.75:
        odd = chance.choice(ODD_TEXTS)
        holder[path[-1]] = chance.choice([odd, odd, old + odd, odd + old])
    elif isinstance(old, dict) and old and chance.random() < 0.3:
        old[chance.choice(ODD_TEXTS)] = old.pop(chance.choice(list(old)))
    elif isinstance(old, list) and chance.random() < 0.3:
        old *= 2
    else:
        holder[path[-1]] = copy.deepcopy(chance.choice(ODD_VALUES))
    return changed


def odd_events(originals, seed, count):
    """Every kind of place is as likely as any other. Each event gets names of its own, so none hides one."""
    chance, places = random.Random(seed), defaultdict(list)
    for original in originals:
        for path in _paths(original):
            places[tuple(key for key in path[:7] if isinstance(key, str))[:5]].append((original, path))
    kinds = list(places)
    # Times are few among the places, and much is worked out from them.
    kinds += [("eventTime",)] * (len(kinds) // 30)
    for number in range(count):
        original, path = chance.choice(places[chance.choice(kinds)])
        own = json.loads(json.dumps(original))
        names = [
            (own.get("run"), "runId"),
            (own.get("job"), "name"),
            *((d, "name") for d in own.get("outputs") or ()),
        ]
        for holder, key in names[: chance.choice([1, 9, 9, 9])]:
            if holder and isinstance(holder.get(key), str):
                holder[key] += f"_{number}"
        yield _spoiled(own, path, chance)


def odd_configs(seed, count):
    """Each is one section of the starter file with its keys switched on, and one line spoiled."""
    starter = (Path(callisto_dagster.__file__).parent / "services/admin/starter.toml").read_text(
        encoding="utf-8"
    )
    lines = re.findall(r"^(?:# ?)?(\[.*\]|[\w\"][^ ]* = .*)$", starter, re.MULTILINE)
    sections = re.split(r"\n(?=\[+\w+\])", "\n".join(lines))
    literals = [*map(json.dumps, ODD_VALUES[1:-4] + ODD_TEXTS), *(json.dumps([text]) for text in ODD_TEXTS)]
    literals += ["nan", "inf", "1979-05-27", "{a = 1}", "[{}]", "9" * 5_000, "[" * 2_000, '"~nobody/x"']
    chance = random.Random(seed)
    for _ in range(count):
        section = chance.choice(sections).splitlines()
        at = chance.randrange(len(section))
        key, _, _ = section[at].partition(" = ")
        spoiled = [f"{key} = {chance.choice(literals)}"] * 6 + ["", key[1:-1], f"[{key}]"]
        section[at] = chance.choice(spoiled)
        yield "\n".join(section)


def odd_statements(originals, seed, count):
    """Takes (dialect, SQL) pairs, and drops, repeats, swaps or borrows a few of the words."""
    chance, words_of = random.Random(seed), re.compile(r"'[^']*'|\w+|\S").findall
    for _ in range(count):
        (dialect, sql), (other_dialect, other) = chance.choices(originals, k=2)
        words, borrowed = words_of(sql), words_of(other)
        for _ in range(chance.choice([1, 1, 2])):
            at, start = chance.randrange(len(words) + 1), chance.randrange(len(borrowed))
            new = [
                [],
                borrowed[start : start + chance.randint(1, 4)],
                words[at : at + 2] * 2,
                ["*"],
                ["(", ")"],
            ]
            words[at : at + chance.randint(0, 3)] = chance.choice(new)
        yield chance.choice([dialect] * 4 + [other_dialect]), re.sub(r" ?([.:@$]) ", r"\1", " ".join(words))
