"""`callisto init`, and that its file keeps up with the config classes."""

import re
import tomllib
from pathlib import Path

import pytest
from msgspec import inspect

from callisto_dagster.model.config.load import load_config, parse_config
from callisto_dagster.model.config.root import Config


@pytest.fixture
def uncommented(callisto):
    assert callisto("init").status == 0
    return re.sub(r"(?m)^# ", "", Path("callisto.toml").read_text())


def declared(kind, prefix=""):
    """Every key of the config classes, with its field."""
    if isinstance(kind, inspect.StructType):
        for field in (field for field in kind.fields if field.encode_name.isidentifier()):
            inner = dict(declared(field.type, f"{prefix}{field.encode_name}."))
            yield from inner.items() or [(prefix + field.encode_name, field)]
    for inside in getattr(kind, "types", None) or filter(None, [getattr(kind, "item_type", None)]):
        yield from declared(inside, prefix)


def written(text):
    """Every key of the file, with its line."""
    section = ""
    for line in text.splitlines():
        if header := re.match(r"\[+([\w.]+)", line):
            section = f"{header[1]}."
        elif key := re.match(r"(\w+) = ", line):
            yield section + key[1], line


def test_the_file_has_every_key_and_its_defaults_are_the_real_ones(uncommented):
    assert parse_config(uncommented, "starter").snowflake[0].namespace == "snowflake://acme-prod"
    fields = dict(declared(inspect.type_info(Config)))
    assert dict(written(uncommented)).keys() == fields.keys()
    for key, line in written(uncommented):
        if line.endswith("(default)"):
            (value,) = tomllib.loads(line).values()
            assert (tuple(value) if isinstance(value, list) else value) == fields[key].default, key


def test_as_written_it_changes_no_setting(callisto):
    printed = callisto("init").out
    config = load_config()
    assert config == Config(file=config.file)
    for needed in ("SNOWFLAKE.OBJECT_VIEWER", "SNOWFLAKE.GOVERNANCE_VIEWER", "s3:GetObject", "Pull requests"):
        assert needed in printed
    assert "GRANT SELECT" not in printed and "s3:PutObject" not in printed


def test_an_existing_file_is_kept_and_gives_the_policy_its_buckets(callisto, monkeypatch):
    mine = '[[avro]]\npath = "s3://lake/topics"\n'
    Path("mine.toml").write_text(mine)
    monkeypatch.setenv("CALLISTO_HOME", "s3://state/callisto")
    setup = callisto("init", "--config", "mine.toml", "--format", "json").json
    assert (setup["written"], Path("mine.toml").read_text()) == (False, mine)
    allowed = {
        each["Action"][0]: [arn.split(":::")[1] for arn in each["Resource"]]
        for each in setup["iam_policy"]["Statement"]
    }
    assert allowed == {
        "s3:ListBucket": ["lake", "state"],
        "s3:GetObject": ["lake/topics/*", "state/callisto/*"],
        "s3:PutObject": ["state/callisto/*"],
    }
