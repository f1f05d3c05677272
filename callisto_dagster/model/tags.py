"""Tells the tags that mark data as sensitive from those that only organise it."""

import re

_SENSITIVE = re.compile(
    r"(?<![a-z])(?:pii|phi|pci|spi)(?![a-z])"
    r"|personal|sensitiv|confidential|restricted|secret|privacy|private|gdpr|hipaa|ccpa|masking|policy_tag"
)
_SWITCHED_OFF = re.compile(r"(?:is_|contains_)?(?:false|no|none|non|not|public|off|0)(?:$|[_ -])")


def tag_words(name: str, value: object = None) -> str:
    """
    >>> tag_words("PII"), tag_words("contains_pii", True), tag_words("class", "Secret")
    ('pii', 'contains_pii', 'class=secret')
    """
    text = "" if value is None else str(value).lower()
    return name.lower() if text in ("", "true", "yes", name.lower()) else f"{name.lower()}={text}"


def is_switched_off(tag: str) -> bool:
    """
    >>> [is_switched_off(tag) for tag in ("pii=false", "non_pii", "sensitivity=public", "pii=phone_no")]
    [True, True, True, False]
    """
    return any(_SWITCHED_OFF.match(part) for part in tag.split("="))


def is_sensitive(tag: str) -> bool:
    """
    >>> [is_sensitive(tag) for tag in ("contains_pii", "class=confidential", "nightly", "graphic", "pii=no")]
    [True, True, False, False, False]
    """
    return bool(_SENSITIVE.search(tag)) and not is_switched_off(tag)
