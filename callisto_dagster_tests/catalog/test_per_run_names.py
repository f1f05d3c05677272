"""Names that differ from run to run are one dataset, and names that only look so are not."""

from datetime import timedelta
from uuid import NAMESPACE_URL, uuid5

import pytest

from callisto_dagster_tests.catalog.estates import START, at, columns, query, run, symlink, table

LAKE = "s3://lake"
DAYS = range(3)


def uuid(*key):
    return str(uuid5(NAMESPACE_URL, repr(key)))


def named(template, day):
    date = (START + timedelta(days=day)).date()
    return template.format(
        date=date,
        compact=f"{date:%Y%m%d}",
        id=uuid(day),
        hex=uuid(day).replace("-", ""),
        run=f"scheduled__{at(day)}",
        epoch=1_793_577_600_000 + day,
    )


def files(name, **facets):
    return table(name, namespace=LAKE, **facets)


def paths(estate):
    return {row.name for row in estate.catalog.datasets() if row.namespace == LAKE}


ONE_EACH = {
    "a/{id}": "a",
    "b/{id}/orders": "b/*/orders",
    "b/{id}/users": "b/*/users",
    "c/{run}": "c",
    "d/{run}/orders": "d/*/orders",
    "e/orders_{date}.csv": "e/orders_*.csv",
    "e/users_{compact}T0300.csv.gz": "e/users_*.csv.gz",
    "e/fares_{run}.json": "e/fares_*.json",
    "f/{date}.csv": "f",
    "g/dt={date}/{id}/part-0.parquet": "g",
    "h/{date}/orders.csv": "h/*/orders.csv",
    "h/{date}/users.csv": "h/*/users.csv",
    "i/dt={date}/orders": "i/dt=*/orders",
    "j/batch-{epoch}": "j/batch-*",
    "{id}.json": "*.json",
}


def test_a_folder_or_file_named_after_each_run_is_one_dataset(estate):
    estate.events(
        *(
            run(f"{job}_{n}", *sides, day=day)
            for day in DAYS
            for n, template in enumerate(ONE_EACH)
            for path in [files(named(template, day))]
            for job, sides in (("write", ([f"db.s.in_{n}"], [path])), ("read", ([path], [f"db.s.out_{n}"])))
        )
    )
    assert paths(estate) == set(ONE_EACH.values())
    for n in (1, 5, 10):
        assert [edge["to"]["name"] for edge in estate.trace(f"in_{n}")][1:] == [f"db.s.out_{n}"]
    assert len(estate.trace(f"{LAKE}/e/orders_2027-01-01.csv")) == 1


def test_several_runs_may_share_a_folder_before_they_move_on(estate):
    estate.events(*(run("save", [], [files(f"out/{uuid(n // 3)}")], day=n) for n in range(6)))
    assert paths(estate) == {"out"}


def test_lasting_names_with_an_id_or_a_date_stay_apart(estate):
    tenants = [f"tenants/{uuid(n)}/orders" for n in "ab"]
    tables = [f"managed/{uuid(n)}" for n in "ab"]
    rates = ["ref/rates_2024-01-01.csv", "ref/rates_2025-01-01.csv"]
    scratch = [f"tmp/{uuid(n, day)}" for day in DAYS for n in range(2)]
    copies = [files(f"wh/fares_2026110{n}", symlinks=symlink("hive://m", f"db.fares_{n}")) for n in (1, 2)]
    estate.events(
        *(run("by_tenant", [], [files(tenants[n])], day=day + n / 10) for day in DAYS for n in range(2)),
        *(run(f"fill_{n}", [], [files(tables[n])], day=n) for n in range(2)),
        *(run("convert", [files(name) for name in rates], ["db.s.rates"], day=day) for day in DAYS),
        *(run(f"spill_{n % 2}", [], [files(name)], day=n) for n, name in enumerate(scratch)),
        *(run("back_up", [], [copy], day=day) for day, copy in enumerate(copies)),
    )
    assert paths(estate) == {*tenants, *tables, *rates, *scratch}
    assert {"db.fares_1", "db.fares_2"} <= {row.name for row in estate.catalog.datasets()}


def test_readers_of_a_glob_a_folder_or_a_url_meet_the_writer(estate):
    written = [
        "x/orders_{date}.csv",
        "x/users_{date}.csv",
        "y/fares_{date}.csv",
        "z/{date}/a.csv",
        "z/{date}/b.csv",
    ]
    estate.events(
        *(
            run(f"write_{n}", [f"db.s.in_{n}"], [files(named(template, day))], day=day)
            for day in DAYS
            for n, template in enumerate(written)
        ),
        run("glob", [files("x/orders_*.csv")], ["db.s.by_glob"]),
        run("url", [], ["db.s.by_url"], "copy into db.s.by_url from 's3://lake/x/users_2027-01-01.csv'"),
        run("folder", [files("y/")], ["db.s.by_folder"]),
        run("day", [files("z/2026-03-01/")], ["db.s.by_day"]),
    )
    reached = [[edge["to"]["name"] for edge in estate.trace(f"in_{n}")][1:] for n in range(len(written))]
    assert reached == [[f"db.s.by_{how}"] for how in ("glob", "url", "folder", "day", "day")]


def sync(day, target, staging, *, session=None):
    """A loader's statements for one table: in one session, or else each in a session of its own."""
    statements = [
        f"create table {staging} (id int, fare int)",
        f"copy into {staging} from 's3://lake/landing/{target}/' match_by_column_name = case_insensitive",
        f"merge into {target} t using {staging} s on t.id = s.id when matched then update set fare = s.fare",
        f"drop table {staging}",
    ]
    return [
        query(text, day + n / 5000, SESSION_ID=session or 100 + 10 * day + n)
        for n, text in enumerate(statements)
    ]


def test_a_loaders_staging_tables_do_not_pile_up(estate):
    schema = "FIVETRAN_BLUE_HERON_STAGING"
    history, dropped = [], []
    for day in DAYS:
        names = {name: f"{name.upper()}-STAGING-{uuid(name, day)}" for name in ("trips", "fares")}
        history += sync(day, "trips", f'{schema}."{names["trips"]}"', session=10 + day)
        history += sync(day, "fares", f'{schema}."{names["fares"]}"')
        history += sync(day, "ports", f"segment_{uuid(day).replace('-', '_')}", session=20 + day)
        history += sync(day, "gates", f"{schema}.gates_a{uuid(day)[:7]}", session=30 + day)
        dropped += [
            {"TABLE_CATALOG": "DB", "TABLE_SCHEMA": schema, "TABLE_NAME": name, "DELETED": at(day + 0.1)}
            for name in names.values()
        ]
    listed = columns(**dict.fromkeys(("trips", "fares", "ports", "gates"), "ID:NUMBER FARE:NUMBER"))
    estate.snowflake(query_history=history, tables=dropped, columns=listed)
    staging = 'db.fivetran_blue_heron_staging."FARES-STAGING-<run>"'
    assert {
        (row["from_name"], row["to_name"], row["ended_at"]) for row in estate.catalog.table_lineage.to_dicts()
    } == {
        *((f"landing/{name}", f"db.s.{name}", None) for name in ("trips", "ports", "gates")),
        ("landing/fares", staging, None),
        (staging, "db.s.fares", None),
    }
    assert len(estate.catalog.datasets()) == 9
    for job in ("db.s.trips", "db.s.fares", "db.s.ports", "db.s.gates"):
        compared = estate.callisto("compare", job, "--format", "json").json
        assert (compared["before"], compared["after"]["runs"]) == (None, 3)


@pytest.mark.parametrize(("template", "name"), [("work_{hex}", "work"), ("tmp_{compact}", "tmp")])
def test_a_table_that_one_task_names_after_its_run_reaches_the_next_task(estate, template, name):
    work = [named(f"db.s.{template}", day) for day in DAYS]
    estate.events(
        *(
            run("fill", ["db.s.a"], [work[n]], f"create table {work[n]} as select x from db.s.a", n)
            for n in DAYS
        ),
        *(
            run("use", [work[n]], ["db.s.b"], f"insert into db.s.b (x) select x from {work[n]}", n)
            for n in DAYS
        ),
    )
    assert estate.lines("a.x") == {f"a.x > {name}_<run>.x", f"{name}_<run>.x > b.x"}
