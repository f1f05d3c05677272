"""Takes credentials out of text and events before they are stored or shown."""

import re
from typing import Any

HIDDEN = "***"

# A cheap test for bulk data: text that this does not match holds nothing that `scrub_json` would remove.
SECRET_HINT = (
    r"(?i)passw|passphrase|pwd|secret|token|credential|authorization|identified\s|private.?key|master_key"
    r"|(?:access|account|api).?key|key_id|sig(?:nature)?=|environment(?:variables|-prop)|://[^\s/\x22]*:[^\s\x22]*@"
)

_QUOTED = r"""'(?:[^'\\]|\\.|'')*'|\$\$.*?\$\$"""
# A bare `token` or `secret` is left alone in SQL, where `token = 'ETH'` is an ordinary filter.
_SQL_OPTION = (
    r"\w*(?:password|passphrase|secret_key|secret_access_key|access_key_id|client_secret|private_key"
    r"|master_key|api_key|(?:aws|sas|session|access|refresh|auth)_token)|aws_key_id|secret_string|credentials"
)
_PARAMETER = (
    r"[\w.-]{0,60}(?:password|passwd|pwd|secret|secret_?key|access_?key(?:_id)?|account_?key|api_?key|token"
    r"|signature|credential)|sig"
)
_FLAGS = re.IGNORECASE | re.DOTALL
_RULES = (
    (re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----[A-Za-z0-9+/=\s:,\\]*(?:-----END [A-Z ]*-----)?"), HIDDEN),
    (re.compile(r"(://[^\s/:@'\"]{0,256}:)(?!\d+/)[^\s'\"]{1,256}@(?=[\w\[.-])"), rf"\1{HIDDEN}@"),
    (re.compile(rf"\b((?:(?:{_SQL_OPTION})['\"]?\s*(?:=>|=|\s)|identified\s+by)\s*)(?:{_QUOTED})", _FLAGS), rf"\1'{HIDDEN}'"),
    (re.compile(rf"(\bkey_id\s+'[^']*'\s*,\s*secret\s+)(?:{_QUOTED})", _FLAGS), rf"\1'{HIDDEN}'"),
    (re.compile(rf"((?:[?&;]|(?<!\S)--(?=\w))(?:{_PARAMETER})=)[^\s&;'\"]+", _FLAGS), rf"\1{HIDDEN}"),
    (re.compile(r"(['\" ]password=)[^\s&;'\"]+(?=[^\n]{0,200}\b(?:host|dbname|user)=)", _FLAGS), rf"\1{HIDDEN}"),
    (re.compile(r"(\b(?:host|dbname|user)=[^\n]{0,200}? password=)[^\s&;'\"]+", _FLAGS), rf"\1{HIDDEN}"),
)  # fmt: skip
_HINT = re.compile(SECRET_HINT)
_SECRET_KEY = re.compile(
    r"(?:password|passwd|passphrase|pwd|secret|token|authorization|credentials?"
    r"|(?:secret|access|api|private).?key(?:.?id)?|account\.key\..*)$",
    re.IGNORECASE,
)


def scrub(text: str) -> str:
    """The text with passwords in URLs, keys in SQL and private keys hidden.

    >>> scrub("postgres://etl:hunter2@db/shop")
    'postgres://etl:***@db/shop'
    """
    if _HINT.search(text):
        for pattern, replacement in _RULES:
            text = pattern.sub(replacement, text)
    return text


def scrub_json(value: Any, hide_all: bool = False) -> Any:
    """Parsed JSON with its strings scrubbed, and the values of secret keys and environment variables hidden."""
    if isinstance(value, str):
        return HIDDEN if hide_all else scrub(value)
    if isinstance(value, list):
        return [scrub_json(item, hide_all) for item in value]
    if isinstance(value, dict):
        return {key: _scrub_member(key, item, hide_all) for key, item in value.items()}
    return value


def _scrub_member(key: str, value: Any, hide_all: bool) -> Any:
    if key in ("_producer", "_schemaURL") or (hide_all and key == "name"):
        return scrub_json(value)
    environment = key in ("environmentVariables", "environment-properties")
    # Only text is hidden by its key: a column called `password` has its lineage under that key.
    secret = isinstance(value, str) and bool(_SECRET_KEY.search(key))
    return scrub_json(value, hide_all or environment or secret)
