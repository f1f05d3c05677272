"""`callisto doctor` against the doubles."""

import json
from datetime import UTC, datetime
from pathlib import Path


def results(finished):
    return {(check["source"], check["subject"]): check for check in json.loads(finished.out)["checks"]}


def test_with_no_config_everything_is_skipped_and_nothing_is_written(callisto, home):
    finished = callisto("doctor", "--format", "json")
    assert finished.status == 0
    assert [check["status"] for check in results(finished).values()] == ["ok", *["skipped"] * 4]
    assert not (home / "tables").exists()


def test_a_missing_snowflake_grant_is_named_with_its_cost(callisto, snowflake):
    Path("callisto.toml").write_text(snowflake.config)
    snowflake.roles -= {"OBJECT_VIEWER", "SECURITY_VIEWER"}
    ran = {"execution_status": "SUCCESS", "end_time": datetime.now(UTC), "bytes_scanned": 1}
    snowflake.insert("query_history", query_id="locked", warehouse_name="FINANCE", **ran)
    snowflake.refusals["locked"] = (3001, "Insufficient privileges to operate on warehouse 'FINANCE'")
    finished = callisto("doctor")
    assert finished.status == 0
    assert finished.out.count("GRANT DATABASE ROLE SNOWFLAKE.OBJECT_VIEWER TO ROLE CALLISTO;") == 1
    assert "GRANT MONITOR ON WAREHOUSE FINANCE TO ROLE CALLISTO;" in finished.out
    assert "comes from INFORMATION_SCHEMA" in finished.out
    assert "GOVERNANCE_VIEWER" not in finished.out


def test_each_failure_has_its_fix_and_the_rest_is_still_tried(callisto, s3, monkeypatch):
    for bucket in ("open", "sealed"):
        s3.put(f"s3://{bucket}/topics/a.avro", b"Obj")
    s3.failures["sealed/topics/"] = (403, "AccessDenied")
    monkeypatch.delenv("SNOWFLAKE_PRIVATE_KEY", raising=False)
    monkeypatch.delenv("SNOWFLAKE_TOKEN", raising=False)
    paths = ["s3://open/topics", "s3://sealed/topics", "s3://absent/topics", "s3://open/typo", "no-folder"]
    account = f'[[snowflake]]\naccount = "acme"\nuser = "U"\nurl = "{s3.url}"\n'
    Path("callisto.toml").write_text(f"{s3.config}{account}[events]\npaths = {paths}")
    finished = callisto("doctor", "--format", "json")
    checks = results(finished)
    assert finished.status == 2
    assert [checks[path, "files"]["status"] for path in paths] == [
        "ok",
        "failed",
        "failed",
        "limited",
        "failed",
    ]
    assert "s3:GetObject" in checks["s3://sealed/topics", "files"]["fix"]
    assert "SNOWFLAKE_PRIVATE_KEY" in checks["snowflake://acme", "connection"]["fix"]


def test_a_missing_folder_of_dbt_packages_fails(callisto):
    Path("callisto.toml").write_text(
        '[[repositories]]\nname = "acme/shop"\npath = "."\ndbt_packages = "gone"'
    )
    check = results(callisto("doctor", "--format", "json"))["acme/shop", "dbt_packages"]
    assert (check["status"], check["detail"]) == ("failed", "no such folder")
