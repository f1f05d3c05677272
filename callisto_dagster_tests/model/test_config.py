import pytest

from callisto_dagster.model.config.load import load_config
from callisto_dagster.model.errors import ConfigError


def test_no_file_gives_the_defaults():
    assert load_config().events.paths == ()


def test_a_file_saved_on_windows_is_read_and_its_paths_start_at_its_folder(tmp_path, monkeypatch):
    file = tmp_path / "etc" / "callisto.toml"
    file.parent.mkdir()
    file.write_bytes('\ufeff[events]\r\npaths = ["in"]\r\n'.encode())
    monkeypatch.setenv("CALLISTO_CONFIG", str(file))
    config = load_config()
    assert config.path(config.events.paths[0]) == tmp_path / "etc" / "in"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[evnts]", "callisto.toml:1: unknown key `evnts`. Did you mean events?"),
        ("[events]\nPaths = []", "callisto.toml:2: unknown key `events.Paths`. Did you mean paths?"),
        ('[events]\npaths = "in"', "Write it as a list: paths = [...]."),
        ('[snowflake]\naccount = "a"', "Write the header as [[snowflake]]."),
        ("[[events]]", "Write the header as [events]."),
        ('[aws]\nsecret_key = "hunter2"', "Secrets come from the environment"),
        ("[events]\npaths = [in]", "line 2"),
    ],
)
def test_a_mistake_is_explained(tmp_path, text, message):
    (tmp_path / "callisto.toml").write_text(text)
    with pytest.raises(ConfigError) as raised:
        load_config()
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_named_file_must_exist(callisto):
    for arguments in (["--config", "absent.toml", "status"], ["status", "--config", "absent.toml"]):
        finished = callisto(*arguments)
        assert (finished.status, "absent.toml: cannot be read" in finished.err) == (2, True)
