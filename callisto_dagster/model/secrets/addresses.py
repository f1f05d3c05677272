"""E-mail addresses, which no comment may show."""

import re

# An Azure path has the same shape, after its `//`. A pattern such as `%@acme.com` names nobody.
ADDRESS = re.compile(r"(?<![\w.+%/-])((?!%+@)[\w.+%-]+)@[\w-]+(?:\.[\w-]+)+")


def without_addresses(words: str) -> str:
    """
    >>> without_addresses("read by kim@acme.com from abfss://raw@acme.dfs.core.windows.net")
    'read by kim@… from abfss://raw@acme.dfs.core.windows.net'
    """
    return ADDRESS.sub(r"\1@…", words)
