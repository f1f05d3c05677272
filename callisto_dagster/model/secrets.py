"""Takes credentials out of text and events before they are stored or shown."""

import re
from typing import Any

HIDDEN = "***"

# A cheap test for bulk data: text that this does not match holds nothing that `scrub_json` would remove.
SECRET_HINT = (
    r"(?i)passw|passphrase|pwd|secret|token|credential|authorization|identified\s|signature|sig=|key_id"
    r"|(?:access|account|api|private|master).?key|environment(?:variables|-prop)|://[^\s/\x22]*:[^\s\x22]*@"
)

# A quote before a space or an operator closes a string, as in 'password=' || column.
_QUOTED = r"""(?:'(?![\s|,)+])(?:[^'\\]|\\.|'')*'|\$\$.*?\$\$)"""
# A bare `token` or `secret` is left alone in SQL, where `token = 'ETH'` is an ordinary filter.
_SQL_OPTION = (
    r"(?!has_|is_)\w{0,60}(?:password|passphrase|secret_key|secret_access_key|access_key_id|client_secret"
    r"|private_key|master_key|api_key|(?:aws|sas|session|access|refresh|auth)_token)"
    r"|aws_key_id|secret_string|credentials"
)
_KEY = (
    r"(?:password|passwd|passphrase|pwd|secret|token|authorization|credentials?|signature"
    r"|(?:secret|access|account|api|private).?key(?:.?id)?|account\.key\.[\w.]+)"
)
_BARE = r"""[^\s&;'"]+"""


def _rule(before: str, secret: str, hidden: str = HIDDEN) -> tuple[re.Pattern[str], str]:
    return re.compile(f"({before}){secret}", re.IGNORECASE | re.DOTALL), rf"\g<1>{hidden}"


_RULES = (
    _rule(r"-----BEGIN [A-Z ]*PRIVATE KEY-----", r"[\w+/=\s\\]+"),
    _rule(r"""://[^\s/:@'"]{0,256}:""", r"""(?!\d+/)[^\s'"]{1,256}(?=@[\w\[])"""),
    _rule(rf"""\b(?:{_SQL_OPTION})['"]?(?:\s*=>?\s*|\s+)""", _QUOTED, f"'{HIDDEN}'"),
    _rule(r"\bidentified\s+by\s+|\bkey_id\s+'[^']*'\s*,\s*secret\s+", _QUOTED, f"'{HIDDEN}'"),
    _rule(rf"(?:[?&;]|(?<!\S)--)(?:[\w.-]{{0,60}}{_KEY}|sig)=", _BARE),
    _rule(r"\b(?:host|dbname|user)=[^\n]{0,200}? password=", _BARE),
    # JSON inside a string, or too damaged to parse.
    _rule(rf'{_KEY}"\s*:\s*"', r'(?:[^"\\]|\\.)+'),
    _rule(r'"environment(?:Variables|-properties)"\s*:\s*[\[{]', r"[^\]]*"),
)
_HINT = re.compile(SECRET_HINT)
_SECRET_KEY = re.compile(f"{_KEY}$", re.IGNORECASE)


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
    """Parsed JSON with its strings scrubbed, and the values of secret keys and of the environment hidden."""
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
