"""The literals that a report hides on suspicion. `scrub` leaves them alone, since most are only data."""

import re
from collections.abc import Iterator, Sequence

from callisto_dagster.model.secrets.names import is_certain, is_secret_name

# Under a name such as `token`, shorter text is taken for a code, like 'ETH'. So is a hash's separator.
SHORTEST_SECRET = 6
TAKES_A_KEY = re.compile(r"(?i)md5|sha\d|^sha$|hash|hmac|crypt|fingerprint")

_KEY_NAME = re.compile(r"(?i:(?:^|_)(?:salt|pepper)|passcode)$|[a-z]Salt$")
# A blockchain's `0x` address is public.
_LONG_RUN = re.compile(r"(?<![^\W_])(?!0x)(?=[a-zA-Z]*+\d)(?=\d*+[a-zA-Z])[a-zA-Z\d]{20,}")
_LONG_TOKEN = re.compile(r"(?<![\w/+-])(?!0x)[\w/+-]{20,}")
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[a-zA-Z])")
_FEWEST_CHANGES = 6

_DBT_REFERENCE = re.compile(r"\b(?:ref|source)\([^()]*\)")
# Double quotes around several words more likely hold a statement, whose own literals count.
_QUOTED = re.compile(r"""'([^']*)'|"([^"'\s]*)"|\$\$([^$]*)\$\$""")
_NAME = re.compile(r"(\w+)(\s*\()?")
_LINES_AROUND = 2


def is_key_name(name: str) -> bool:
    return is_secret_name(name) or bool(_KEY_NAME.search(name))


def hides(name: str, text: str) -> bool:
    """Whether a text that has this name, or is compared with it, may be a credential."""
    return is_key_name(name) and (is_certain(name) or len(text) >= SHORTEST_SECRET)


def looks_random(text: str) -> bool:
    """
    >>> [looks_random(one) for one in ("k7Rt/x2Qm+9bVd_w4Hs-1zP", "B2B_Enterprise_2024_Q1", "0x" + "aB3" * 9)]
    [True, False, False]
    """
    return bool(_LONG_RUN.search(text)) or any(
        token not in (token.lower(), token.upper())
        and any(map(str.isdigit, token))
        and len(_CHANGE_OF_KIND.findall(token)) >= _FEWEST_CHANGES
        for token in _LONG_TOKEN.findall(text)
    )


def suspect_lines(lines: Sequence[str]) -> Iterator[str]:
    """The lines of code with a quoted text that looks random, or stands near a hash or a key's name."""
    for at, line in enumerate(lines):
        texts = ["".join(groups) for groups in _QUOTED.findall(_DBT_REFERENCE.sub("", line))]
        if not any(texts):
            continue
        names = _NAME.findall("\n".join(lines[max(0, at - _LINES_AROUND) : at + _LINES_AROUND + 1]))
        longest = max(texts, key=len)
        is_hashed = any(is_call and TAKES_A_KEY.search(name) for name, is_call in names)
        if (
            any(map(looks_random, texts))
            or (is_hashed and len(longest) >= SHORTEST_SECRET)
            or any(hides(name, longest) for name, _ in names if name != longest)
        ):
            yield line
