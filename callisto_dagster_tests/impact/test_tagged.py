"""Tagged data that reaches a place which it did not reach before. Model-labelled."""

import json
from pathlib import Path

import pytest

from callisto_dagster.render.formats.comment import comment
from callisto_dagster.services.ingest.files import ingest
from callisto_dagster.services.review.impact import Proposal, review
from callisto_dagster_tests.impact import test_cases
from callisto_dagster_tests.impact.scoring import Files

SOURCE = "sources:\n- name: app\n  tables:\n  - name: users\n    columns: [{{name: id}}, {{name: email, {}}}]"
SYNC = "exposures:\n- {{name: crm, type: application, owner: {{name: Sales}}, depends_on: [ref('{}')]}}"
DBT = {
    "dbt_project.yml": "name: shop",
    "models/sources.yml": SOURCE.format("meta: {contains_pii: true}"),
    "models/stg.sql": "select id, email from {{ source('app', 'users') }}",
    "models/mart.sql": "select id from {{ ref('stg') }}",
}


def reviewed(workspace, base, head):
    return review(workspace, Proposal(base=Files(base), head=Files(base | head)))


def flows(report):
    return [f"{one.tag} {one.dataset.name.rpartition('.')[2]}.{one.column}" for one in report.tagged]


def mart(columns, rest=""):
    return {"models/mart.sql": f"select {columns} from {{{{ ref('stg') }}}} {rest}"}


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (mart("id, lower(email) as contact"), ["contains_pii mart.contact"]),
        (mart("*"), ["contains_pii mart.email"]),
        (mart("email as id"), ["contains_pii mart.id"]),
        (mart("id, max(email) as one", "group by id"), ["contains_pii mart.one"]),
        ({"models/new.sql": "select * from {{ source('app', 'users') }}"}, ["contains_pii new.email"]),
        ({"models/sync.yml": SYNC.format("stg")}, ["contains_pii crm.None"]),
        ({"models/sync.yml": SYNC.format("mart")}, []),
        (mart("id, md5(email) as key, email is null as blank"), []),
        (mart("id, count(email) as n", "group by id"), []),
        (mart("id", "where email like '%.de'"), []),
        ({"models/stg.sql": "select id, email as mail, email as copy from {{ source('app', 'users') }}"}, []),
    ],
)
def test_with_an_empty_store(workspace, head, expected):
    assert flows(reviewed(workspace, DBT, head)) == expected


@pytest.mark.parametrize(
    ("setting", "tags"),
    [
        ("tags: [PII]", ["pii"]),
        ("config: {meta: {class: Confidential}}", ["class=confidential"]),
        ("policy_tags: [projects/p/policyTags/1]", ["policy_tags"]),
        ("meta: {pii: false, dimension: {type: string}, owner: kim}", []),
    ],
)
def test_the_ways_in_which_dbt_tags_a_column(workspace, setting, tags):
    base = DBT | {"models/sources.yml": SOURCE.format(setting)}
    assert [one.tag for one in reviewed(workspace, base, mart("*")).tagged] == tags


def test_tagging_data_where_it_already_is_says_nothing(workspace):
    base = DBT | mart("*") | {"models/sources.yml": SOURCE.format("description: Mail")}
    assert flows(reviewed(workspace, base, DBT | mart("*, 1 as one"))) == []


def test_the_comment_leads_with_it_and_names_who_reads_the_table(workspace):
    text = comment(reviewed(workspace, DBT | {"models/sync.yml": SYNC.format("mart")}, mart("id, email")))
    assert "Callisto: `contains_pii` data newly reaches `shop.mart`; otherwise safe" in text
    assert "from `app.users.email` may reach the application `crm` (`sync.yml`), owned by Sales." in text


PLAIN = {"stg.sql": "create table db.s.stg as select id from db.raw.users"}
WIDER = {"stg.sql": "create table db.s.stg as select * from db.raw.users"}


def test_a_tag_of_the_registry_file_counts_with_an_empty_store():
    Path("registry.yml").write_text("tags: {pii: [raw.users.email]}")
    workspace = test_cases.prepared({"config": "[catalog]\nregistry = 'registry.yml'"})
    assert flows(reviewed(workspace, PLAIN, WIDER)) == ["pii stg.email"]


def test_a_tag_that_sql_sets(workspace):
    raw = {"raw.sql": "create table db.raw.users (id int, email text with tag (gov.t.pii = 'email'))"}
    assert flows(reviewed(workspace, PLAIN | raw, WIDER)) == ["pii=email stg.email"]


def test_a_tag_of_snowflake_is_followed_through_a_job_outside_the_repository():
    tags = "TAG_NAME,OBJECT_DATABASE,OBJECT_SCHEMA,OBJECT_NAME,COLUMN_NAME\nPII,DB,APP,PEOPLE,MAIL\n"
    job = {
        "name": "load",
        "sql": "create table db.raw.users as select id, mail as email from db.app.people",
        "inputs": {"db.app.people": "id mail"},
        "outputs": {"db.raw.users": "id email"},
    }
    workspace = test_cases.prepared({"snowflake": {"tag_references.csv": tags}, "jobs": [job]})
    (flow,) = reviewed(workspace, PLAIN, WIDER).tagged
    assert (flow.tag, flow.origin.name, flow.origin.column, flow.column) == (
        "pii",
        "db.app.people",
        "mail",
        "email",
    )


def test_a_tag_of_a_facet(workspace):
    event = test_cases.event({"name": "load", "outputs": {"db.raw.users": "id email"}})
    event["outputs"][0]["facets"]["tags"] = {"tags": [{"key": "pii", "value": "true", "field": "email"}]}
    Path("events.jsonl").write_text(json.dumps(event))
    ingest(workspace, [Path("events.jsonl")])
    assert flows(reviewed(workspace, PLAIN, WIDER)) == ["pii stg.email"]
