"""The benchmarks' estate around a hub of 150 columns, with the cases that are awkward to show.

It has 100 models. Set CALLISTO_TEST_MODELS=1000 for the full size.
"""

import os

from benchmarks.estate import ACCOUNT, build_models, write_events
from callisto_dagster.services.derive.refresh import refresh
from callisto_dagster.services.workspace import open_workspace
from callisto_dagster_tests.catalog.estates import run, table
from callisto_dagster_tests.events import write_lines

MODELS = int(os.environ.get("CALLISTO_TEST_MODELS", "100"))
READERS = max(MODELS // 4, 60)
CHAIN = 15
HUB = "dw.core.hub"
CONSUMERS = ["near_board", "middle_board", "far_board"]
LONG = "dw.mart.int_finance__revenue_recognition_by_customer_and_region_daily_{}_snapshot"
SQL_NAME = "(select id from accounts where tier = 'secret_tier') q"
FORMULA = "=HYPERLINK(1)"
ERROR = "Numeric value 'abc' is not recognized\n  at load_rates.py:12"
# The benchmarks' own events are on 1 January; `run` counts days from 1 March.
_LAST_BENCHMARK_DAY = 59 + 8

CONFIG = f"""
events.paths = ["events"]
catalog.registry = "consumers.yml"
namespaces = [{{namespace = "{ACCOUNT}"}}]
"""
REGISTRY = f"""
consumers:
  - {{name: near_board, kind: dashboard, owner: sales, reads: [dw.mart.reader_{READERS - 1}.amount]}}
  - {{name: middle_board, kind: dashboard, reads: [dw.mart.chain_5.amount]}}
  - {{name: far_board, kind: ml_model, owner: science, reads: [dw.mart.chain_{CHAIN - 1}.amount]}}
"""
TREATED = {
    "round_trip": "decrypt(encrypt(email, 'k'), 'k')",
    "encrypted": "encrypt(email, 'k')",
    "encoded": "base64_encode(email)",
    "hashed": "base64_encode(sha2(email))",
    "greatest": "max(email)",
    "listed": "listagg(email, ',')",
    "counted": "count(email)",
}


def _model(name, sql, day=8):
    return run(f"build_{name.rpartition('.')[2]}", [], [name], sql, day)


def _around_the_hub():
    columns = " ".join(["id", "email", "amount", *(f"c{n}" for n in range(147))])
    hub = table(HUB, columns, tags={"tags": [{"key": "pii", "value": "true", "field": "email"}]})
    for day in (-59, 8):
        yield run("load_hub", [table(SQL_NAME, "id", "postgres://crm:5432")], [hub], day=day)
        for number in range(READERS):
            yield _model(f"dw.mart.reader_{number}", f"select id, email, amount from {HUB}", day)
        for edition in ("eu", "us"):
            yield _model(LONG.format(edition), f"select id, c0 from {HUB}", day)
        yield run("odd", [HUB], [table(FORMULA, "c1", "excel://desk")], f"select c1 from {HUB}", day)
    for number in range(CHAIN):
        source = f"dw.mart.chain_{number - 1}" if number else HUB
        yield _model(f"dw.mart.chain_{number}", f"select id, email, amount from {source}")
    for number in range(10):
        yield _model(f"dw.mart.a_unrelated_{number}", f"select id, c{number} from {HUB}")


def _tagged_data():
    expressions = ", ".join(f"{expression} as {name}" for name, expression in TREATED.items())
    yield _model("dw.pii.treated", f"select id, {expressions} from {HUB} group by id, email")
    yield _model(
        "dw.pii.opened",
        "select decrypt(encrypted, 'k') as again, decrypt(hashed, 'k') as still from dw.pii.treated",
    )
    contacts = table("crm.public.contacts", "id recipient", "postgres://crm:5432")
    yield run("sync_crm", [HUB], [contacts], day=8)
    yield run("send_mail", [contacts], [table("campaign", namespace="mailer://acme")], day=8)


def _versions():
    """`totals` runs v1 to v3, goes back to v2, and has a v4 in each of two open pull requests."""

    def totals(day, factor, rows, pull=None):
        output = table("dw.mart.totals" if pull is None else f"dw.pr_{pull}.totals")
        output["outputFacets"] = {"outputStatistics": {"rowCount": rows}}
        place = {"type": "git", "url": "https://github.com/acme/dw.git", "pullRequestNumber": pull}
        sql = f"select id,\n  {factor}(amount) as total\nfrom {HUB}\ngroup by id"
        return run("totals", [HUB], [output], sql, day, sourceCodeLocation=place)

    for day, factor in enumerate(("sum", "sum", "avg", "avg", "min", "min", "avg", "avg")):
        yield totals(day, factor, 1000)
    yield totals(8, "median", 4200, pull=42)
    yield totals(8.1, "stddev", 4300, pull=43)
    yield run("brand_new", [HUB], ["dw.pr_42.brand_new"], f"select id from {HUB}", 8)
    for day in range(-6, 9):
        failed = day in (-5, 8)
        error = {"errorMessage": {"message": ERROR if day == 8 else "the first outage"}} if failed else None
        yield run("load_rates", [], ["dw.raw.rates"], None, day, "FAIL" if failed else "COMPLETE", error)


def build(folder):
    write_events(folder / "events", build_models(MODELS), [0, _LAST_BENCHMARK_DAY])
    runs = [*_around_the_hub(), *_tagged_data(), *_versions()]
    write_lines(folder / "events" / "hub.jsonl", [event for events in runs for event in events])
    (folder / "consumers.yml").write_text(REGISTRY)
    (folder / "callisto.toml").write_text(CONFIG)
    workspace = open_workspace(folder / "callisto.toml", folder / ".callisto")
    refresh(workspace)
    return workspace
