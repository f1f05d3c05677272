"""The names under which credentials are written. These patterns are valid for both `re` and Rust."""

import re

# A value under such a name is a credential even in a query.
_CERTAIN = (
    r"(?:account\.key|client\.secret|sas\.fixed\.token|azure\.sas)\.[a-z0-9_.-]+|auth\.user\.info"
    r"|(?:pass(?:word|wd|phrase)|pwd|(?:secret(?:[_. -]?access)?|api|private|master)[_. -]?key)(?:_?[0-9])?"
    r"|access[_.-]?key[_.-]?id|aws_key_id|(?:client|api|consumer)[_.-]?secret|secret_string"
    r"|dbt_env_secret_[a-z0-9_]+"
    r"|(?:aws|sas|session|access|refresh|auth|api|bearer)[_.-]?token"
)
# These are ordinary names of columns too, as in `token = 'ETH'` or `a.account_key = b.account_key`.
_LIKELY = (
    r"secret|token|credentials?|authorization|signature|cookie|pass|[_.-]p(?:w|at)|sig"
    r"|(?:access|account|app|application|auth|client|encryption|fernet|hmac|license|shared|signing|storage"
    r"|subscription)[_.-]?key"
)
_SUFFIX = r"(?:[_.-]?(?:prod|dev|test|staging|old|new|base(?:64)?|b64|value|json|pem|plain))?"

NAME_END = rf"(?:{_CERTAIN}|{_LIKELY}){_SUFFIX}"

_ENDS_CERTAIN = re.compile(rf"(?:{_CERTAIN}){_SUFFIX}$", re.IGNORECASE)
_ENDS_LIKELY = re.compile(rf"{NAME_END}$", re.IGNORECASE)
_ONLY_ALIKE = re.compile(
    r"(?i:^(?:has|is)_|(?:by|com|sur|tres|over|under)pass$|[a-z]sig$|(?:first|second|last)_pass$)|^OLDPWD$"
)


def is_secret_name(name: str) -> bool:
    return bool(_ENDS_LIKELY.search(name[-300:])) and not _ONLY_ALIKE.search(name)


def is_certain(name: str) -> bool:
    return bool(_ENDS_CERTAIN.search(name[-300:]))
