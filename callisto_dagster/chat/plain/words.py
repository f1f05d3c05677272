"""A question as tokens, and what is known of English words."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from string import ascii_lowercase

_LINES = Path(__file__).with_name("vocabulary.txt").read_text(encoding="utf-8").splitlines()
_VOCABULARY = frozenset(word for line in _LINES if not line.startswith("#") for word in line.split())
_ENDINGS = ("s", "es", "ed", "d", "ing", "ly", "er", "r", "est", "st", "ness", "ally")

_TOKEN = re.compile(
    r"""`(?P<ticked>[^`]+)`|(?<![\w.])"(?P<quoted>[^"]+)"(?!\.[\w"])|(?<!\w)'(?P<single>[^']+)'(?!\w)"""
    r"""|(?P<word>(?:"[^"]+"|[\w@$]+)(?:(?:://|[./:$=-])(?:"[^"]+"|[\w$]+))*(?:'\w+)?)|[,;?!.:]|->|→"""
)
_CONTRACTIONS = {
    "whats": "what is", "whos": "who is", "wheres": "where is", "whys": "why is", "hows": "how is",
    "im": "i am", "isnt": "is not", "arent": "are not", "doesnt": "does not", "dont": "do not",
    "didnt": "did not", "hasnt": "has not", "havent": "have not", "wont": "will not", "won't": "will not",
    "cant": "can not", "can't": "can not", "cannot": "can not", "let's": "let us", "->": "to", "→": "to",
    "what-if": "what if", "whatif": "what if", "deps": "dependencies", "wat": "what", "u": "you",
}  # fmt: skip
_CLITICS = {
    "'s": " is",
    "'d": " would",
    "'ll": " will",
    "'re": " are",
    "'m": " am",
    "'ve": " have",
    "n't": " not",
}
# After these, 's means "is". After any other word it is a possessive.
_TAKE_IS = re.compile("what|who|where|why|how|it|that|there|when|something|nobody|here")
# The same word, as names abbreviate it.
_ABBREVIATIONS = {"stg": "staging", "fct": "fact", "dimension": "dim", "intermediate": "int", "amt": "amount"}


@dataclass(frozen=True)
class Token:
    """`text` is in lower case; `start` and `end` give its place in the question. Punctuation is a comma."""

    text: str
    start: int
    end: int
    # Quoted, or spelled as an identifier.
    is_name: bool = False


def tokens(question: str) -> list[Token]:
    found = []
    for match in _TOKEN.finditer(question.translate(str.maketrans("‘’“”", "''\"\""))):
        text = match[match.lastgroup or 0].lower()
        if match.lastgroup in ("ticked", "quoted", "single"):
            found.append(Token(text.strip(), *match.span(), is_name=True))
        elif text in ",;?!.:":
            found.append(Token(",", *match.span()))
        else:
            for word in _spelled_out(text).split(" ") if '"' not in text else [text]:
                end = match.start() + len(word) if text == f"{word}'s" else match.end()
                found.append(Token(word, match.start(), end, bool(re.search(r'[_./:$"-]', word))))
    return found


def _spelled_out(word: str) -> str:
    if word in _CONTRACTIONS:
        return _CONTRACTIONS[word]
    if word.endswith("'s") and not _TAKE_IS.fullmatch(word[:-2]):
        return word[:-2]
    for clitic, whole in _CLITICS.items():
        if word.endswith(clitic):
            return word.removesuffix(clitic) + whole
    parts = re.split("[-/]", word)
    return " ".join(parts) if all(map(is_common, parts)) else word


def is_common(word: str) -> bool:
    """
    >>> [is_common(word) for word in ("dropping", "queries", "renamed", "invoices", "4x")]
    [True, True, True, False, True]
    """
    if word in _VOCABULARY or not word[:1].isalpha():
        return True
    for stem in (word.removesuffix(ending) for ending in _ENDINGS if word.endswith(ending)):
        undoubled = stem[:-1] if stem[-1:] == stem[-2:-1] else stem
        if len(stem) > 1 and _VOCABULARY & {stem, f"{stem}e", undoubled, re.sub("i$", "y", stem)}:
            return True
    return False


def name_words(name: str) -> list[str]:
    """The words of a name, so that its spellings compare equal.

    >>> name_words("stg_orders"), name_words("Staging Order"), name_words("countries")
    (['staging', 'order'], ['staging', 'order'], ['country'])
    """
    return [_ABBREVIATIONS.get(word) or _singular(word) for word in re.findall(r"[^\W_]+", name.casefold())]


def _singular(word: str) -> str:
    if len(word) < 4 or word.endswith(("ss", "us", "is")):
        return word
    return re.sub(r"(?<=ss)es$|s$", "", re.sub("ies$", "y", word))


def mistyped(word: str, known: Collection[str]) -> str | None:
    """The only known word that is one typo away. Digits and first letters are never taken for typos."""
    if not (4 <= len(word) <= 30 and word.isalpha()):
        return None
    slips = {
        *_slips(word),
        *(word[:at] + key + word[at + 1 :] for at in range(1, len(word)) for key in ascii_lowercase),
    }
    near = {meant for slip in slips if (meant := name_words(slip)[0]) in known}
    return near.pop() if len(near) == 1 else None


@lru_cache(maxsize=4096)
def mistyped_common(word: str) -> str | None:
    """The everyday word that this is a typo of. Not by a replaced letter, which often makes a real word."""
    slips = _slips(word) if 5 <= len(word) <= 30 else ()
    return min(
        filter(is_common, slips), key=lambda slip: (slip not in _VOCABULARY, -len(slip), slip), default=None
    )


def _slips(word: str) -> Iterator[str]:
    for at in range(1, len(word)):
        yield word[:at] + word[at + 1 :]
        yield word[:at] + word[at + 1 : at + 2] + word[at] + word[at + 2 :]
        yield from (word[:at] + key + word[at:] for key in ascii_lowercase)
    yield from (word + key for key in ascii_lowercase)
