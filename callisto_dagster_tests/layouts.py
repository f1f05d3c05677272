"""JSON in any of the layouts that its grammar allows."""

import json

_SPACES = ["", "", "", " ", "\n", "\n", "\r\n", "\r", "\t", "\n\n", "\n    "]


def tokens(value, chance):
    if isinstance(value, dict):
        members = [[json.dumps(key), ":", *tokens(item, chance)] for key, item in value.items()]
        chance.shuffle(members)
        return ["{", *[token for member in members for token in (",", *member)][1:], "}"]
    if isinstance(value, list):
        return ["[", *[token for item in value for token in (",", *tokens(item, chance))][1:], "]"]
    return [json.dumps(value, ensure_ascii=chance.random() < 0.3)]


def in_random_layout(value, chance):
    """From one line break in an odd place to white space around every token."""
    share = chance.choice([0.02, 0.2, 1])
    spaced = (chance.choice(_SPACES) * (chance.random() < share) + token for token in tokens(value, chance))
    text = "".join(spaced) + chance.choice(_SPACES)
    assert json.loads(text) == value
    return text
