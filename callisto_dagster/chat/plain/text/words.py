"""A message as tokens, and a name as words."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from callisto_dagster.chat.plain.text.vocabulary import is_common, singular

_TOKEN = re.compile(
    r"""`(?P<ticked>[^`]+)`|(?<![\w.])"(?P<quoted>[^"]+)"(?!\.[\w"])|(?<!\w)'(?P<single>[^']+)'(?!\w)"""
    r"""|(?P<word>(?:"[^"]+"|[\w@$]+)(?:(?:://|[./:$=-])(?:"[^"]+"|[\w$]+))*(?:'\w+)?)|->|[→&*<>=%\0]"""
    r"""|(?P<pause>[,;?!.:()—–-])"""
)
_CONTRACTIONS = {
    "whats": "what is", "whos": "who is", "wheres": "where is", "whys": "why is", "hows": "how is",
    "whens": "when is", "thats": "that is", "theres": "there is", "im": "i am", "isnt": "is not",
    "arent": "are not", "wasnt": "was not", "doesnt": "does not", "dont": "do not", "didnt": "did not",
    "hasnt": "has not", "havent": "have not", "wont": "will not", "won't": "will not", "cant": "can not",
    "can't": "can not", "cannot": "can not", "let's": "let us", "lets": "let us", "->": "to", "→": "to",
    "&": "and", "whatif": "what if", "deps": "dependencies", "wat": "what", "wht": "what", "wut": "what",
    "wich": "which", "y": "why", "u": "you", "r": "are", "n": "and", "w": "with", "w/o": "without",
    "abt": "about", "frm": "from", "b4": "before", "rn": "now", "atm": "now", "excl": "except",
    "gimme": "give me", "yday": "yesterday", "prev": "previous", "ver": "version", "em": "them",
}  # fmt: skip
_CLITICS = {"'s": "is", "'d": "would", "'ll": "will", "'re": "are", "'m": "am", "'ve": "have", "n't": "not"}
# After these, 's means "is". After any other word it is a possessive.
_TAKE_IS = re.compile(r"wh\w+|how|it|that|t?here|(?:some|any|every|no)(?:thing|one|body)")
# The same word, as names abbreviate it.
_ABBREVIATIONS = {"stg": "staging", "fct": "fact", "dimension": "dim", "intermediate": "int", "amt": "amount"}


@dataclass(frozen=True)
class Token:
    """`text` is in lower case; `start` and `end` give its place in the message. Punctuation is a comma."""

    text: str
    start: int
    end: int
    # Quoted, or spelled as an identifier.
    is_name: bool = False


def tokens(message: str, is_known: Callable[[str], bool]) -> list[Token]:
    """Words that a hyphen or a slash joins are split, unless they are a known name as they stand."""
    found = []
    for match in _TOKEN.finditer(message.translate(str.maketrans("‘’“”", "''\"\""))):
        text = match[match.lastgroup or 0].lower()
        if match.lastgroup in ("ticked", "quoted", "single"):
            found.append(Token(text.strip(), *match.span(), is_name=True))
        elif match.lastgroup == "pause":
            found.append(Token(",", *match.span()))
        else:
            for word in (
                _spelled_out(text).split(" ")
                if '"' not in text and not _is_joined_name(text, is_known)
                else [text]
            ):
                end = match.start() + len(word) if text == f"{word}'s" else match.end()
                is_name = re.search(r'[_./:$"-]', word) and not re.match(
                    r"\d[\d:.-]*(?:t\d.*|[ap]m|days?)?$", word
                )
                found.append(Token(word, match.start(), end, bool(is_name)))
    return found


def _is_joined_name(word: str, is_known: Callable[[str], bool]) -> bool:
    return bool(re.search("[-/]", word)) and is_known(word)


def _spelled_out(word: str) -> str:
    if word in _CONTRACTIONS:
        return _CONTRACTIONS[word]
    if word.endswith("'s") and not _TAKE_IS.fullmatch(word[:-2]):
        return word[:-2]
    for clitic, whole in _CLITICS.items():
        if word.endswith(clitic):
            return f"{word.removesuffix(clitic)} {whole}"
    parts = re.split("[-/]", word)
    return " ".join(parts) if all(part.isalpha() and is_common(part) for part in parts) else word


def name_words(name: str) -> list[str]:
    """The words of a name, so that its spellings compare equal.

    >>> name_words("stg_orders"), name_words("Staging Order"), name_words("countries")
    (['staging', 'order'], ['staging', 'order'], ['country'])
    """
    return [_ABBREVIATIONS.get(word) or singular(word) for word in re.findall(r"[^\W_]+", name.casefold())]
