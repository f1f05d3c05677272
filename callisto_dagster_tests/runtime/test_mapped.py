"""The instances of a mapped Airflow task are no versions, and an edit of the task still is one."""

from collections import defaultdict
from datetime import timedelta

from callisto_dagster.model.tables.runtime import EXECUTIONS, JOB_VARIANTS
from callisto_dagster_tests.runtime.events import START, day, load, new_id, run, save

PORTS = ["north", "south", "east"]


def mapped(job, days, *, with_parent=True):
    """`days` holds each DAG run's instances, as the table that one writes and its SQL."""
    for number, instances in enumerate(days):
        parent = ("dag", new_id()) if with_parent else None
        for index, (table, sql) in enumerate(instances):
            at, airflow = day(number) + timedelta(seconds=index), {"taskInstance": {"map_index": index}}
            yield run(job, at, sql, writes=[f"shop.mart.{table}"], parent=parent, airflow=airflow)


def by_table(ports=PORTS, column="id"):
    return [(port, f"insert into {port} select {column} from raw.{port}") for port in ports]


def by_literal(ports=PORTS, least=0):
    return [("fares", f"insert into fares select 1 from t where port = '{p}' and n > {least}") for p in ports]


def by_source(ports=PORTS, column="id"):
    return [("fares", f"insert into fares select {column} from raw.{port}") for port in ports]


def by_date(number):
    dates = (day(number - 30 * back).date() for back in range(5))
    return [("fares", f"delete from fares where day = '{date}'") for date in dates]


CASES = {
    "tables": ([by_table()] * 3, [1, 1, 1]),
    "literals": ([by_literal()] * 3, [1, 1, 1]),
    "dates": ([by_date(n) for n in range(6)], [1] * 6),
    "other tables each day": ([by_table(PORTS[:2]), by_table(PORTS[:0:-1]), by_table(["west"])], [1, 1, 1]),
    "other literals each day": ([by_literal([f"a{n}", f"b{n}"]) for n in range(3)], [1, 1, 1]),
    "a batch number": ([by_literal(least=n) for n in range(8)], [1] * 8),
    "one more source": ([by_source(), by_source(["west", *PORTS]), by_source(PORTS[:1])], [1, 1, 1]),
    "an edited column": ([by_table(), by_table(column="fare"), by_table(column="fare")], [1, 2, 2]),
    "an edited literal": ([by_literal(), by_literal(), by_literal(least=5)], [1, 1, 2]),
    "an edit of one": ([by_table(), by_table(PORTS[:1], "fare") + by_table(PORTS[1:])], [1, 2]),
    "an edit and one more source": ([by_source(), by_source([*PORTS, "west"], "fare")], [1, 2]),
    "an edit midway": (
        [by_literal(), by_literal(PORTS[:1]) + by_literal(PORTS[1:], 5), by_literal(least=5)],
        [1, 2, 2],
    ),
    "a rollback": ([by_table(), by_table(column="fare"), by_table()], [1, 2, 1]),
}


def test_the_versions_of_mapped_tasks(workspace):
    reported = [
        one
        for name, (days, _) in CASES.items()
        for with_parent in (True, False)
        for one in mapped(f"{name}/{with_parent}", days, with_parent=with_parent)
    ]
    versions = defaultdict(set)
    for row in load(workspace, reported).rows(EXECUTIONS):
        versions[row.job_name].add(((row.started_at - START).days, row.version))
    assert {job: [version for _, version in sorted(found)] for job, found in versions.items()} == {
        f"{name}/{with_parent}": expected
        for name, (_, expected) in CASES.items()
        for with_parent in (True, False)
    }


def test_each_instances_sql_is_kept_for_lineage(workspace):
    instances = [("fares", f"update fares set {column} = 1") for column in ("net", "gross")]
    variants = load(workspace, mapped("dag.load", [instances] * 2)).rows(JOB_VARIANTS)
    assert sorted((row.version, row.statements[0].text) for row in variants) == sorted(
        (1, sql) for _, sql in instances
    )


def test_history_sets_an_instance_beside_its_earlier_self(callisto):
    days = [by_table(), by_table(PORTS[:1]) + by_table(PORTS[1:2], "fare") + by_table(PORTS[2:])]
    callisto("ingest", save(mapped("dag.load", days)))
    _, edited = callisto("history", "dag.load", "--format", "json").json["versions"]
    assert edited["difference"].splitlines()[-2:] == [
        "-insert into south select id from raw.south",
        "+insert into south select fare from raw.south",
    ]
