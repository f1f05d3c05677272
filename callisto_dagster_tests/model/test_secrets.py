import pytest

from callisto_dagster.model.secrets import scrub, scrub_json


@pytest.mark.parametrize(
    "text",
    [
        "postgres://etl:hunter2@db:5432/shop",
        "mysql://etl:hun@ter2/hunter2@db/shop",
        "https://x-access-token:hunter2@github.com/acme/pipes.git",
        "jdbc:sqlserver://db:1433;user=etl;password=hunter2;encrypt=true",
        "https://acme.blob.core.windows.net/c?sv=1&sig=hunter2",
        "credentials = (AWS_KEY_ID='hunter2' AWS_SECRET_KEY = 'a''hunter2' AWS_TOKEN='hunter2')",
        "copy into t from @s encryption=(master_key=$$hunter2$$)",
        "alter user u set password = 'hunter2'",
        "create user u identified by 'hunter2'",
        "copy t from 's3://b' credentials 'aws_access_key_id=a;aws_secret_access_key=hunter2'",
        "create secret (type s3, key_id 'a', secret 'hunter2')",
        "attach 'host=db user=etl password=hunter2' as pg",
        "run --db-password=hunter2 --fast",
        "-----BEGIN PRIVATE KEY-----\nhunter2\n-----END PRIVATE KEY-----",
    ],
)
def test_credentials_are_hidden(text):
    assert "hunter2" not in scrub(text)
    assert scrub(scrub(text)) == scrub(text)


@pytest.mark.parametrize(
    "text",
    [
        "select password, secret from users where token = 'ETH' and password_changed = 'yes'",
        "select case when has_password then 'a' else 'b' end, u.password=v.password from u, v",
        "select 'password', 'x', 'secret' as a, 'y' from t where reason in ('bad password', 'locked')",
        "select data:access_token::string, data['password'] from t where kind = 'reset password' and a = 'b'",
        "select 'enter password ' || hint || ' now', 'password=' || p || '&' from t where has_password = 'Y'",
        "abfss://lake@acme.dfs.core.windows.net/orders",
        "http://airflow:8080/log?user=team@example.com",
    ],
)
def test_ordinary_text_is_kept(text):
    assert scrub(text) == text


def test_a_column_called_password_keeps_its_lineage():
    facet = {"fields": {"password": {"inputFields": [{"name": "users", "field": "password"}]}}}
    assert scrub_json(facet) == facet
