"""Finds the datasets, columns and jobs that a question names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum

from callisto_dagster.chat.plain.names.lexicon import Lexicon, Subject
from callisto_dagster.chat.plain.text.senses import Sense
from callisto_dagster.chat.plain.text.vocabulary import is_common, meaning, respelled, singular
from callisto_dagster.chat.plain.text.words import Token, name_words
from callisto_dagster.model.errors import InputError
from callisto_dagster.model.names import Dataset, Job

_LONGEST_NAME = 7
# How many dotted parts a dataset's name may have before its column.
_MOST_PARTS = 12
_COLUMN_NOUNS = {"column", "col", "field", "attribute"}
# What stands between a column and its dataset: "amount (column in the) orders", "orders (table's) amount".
_COLUMN_FIRST = re.compile(
    r"((column|col|field|attribute|values?|numbers?|figures?) )?(in|of|from|on|inside|off|out of)"
    r"( (the|our))?( (table|model|view|dataset))?"
)
_DATASET_FIRST = re.compile(r"|column|col|field")
_ALSO_VERBS = {"load", "loads", "feed", "feeds"}
_NEVER_A_NAME = re.compile(
    r"a|an|the|is|are|in|on|of|to|by|from|for|and|or|if|it|i|we|do|does|has|no|not|at|as|wh\w+"
)


class Confidence(IntEnum):
    """How likely it is that some words are meant as a name."""

    COMMON = 0  # Also an everyday word, such as `source`.
    PART = 1  # One word of a longer name.
    WORD = 2
    PHRASE = 3
    WRITTEN = 4  # Quoted, or spelled as an identifier.


@dataclass(frozen=True)
class Mention:
    """The tokens from `first` up to `stop`, and all that they may mean."""

    first: int
    stop: int
    confidence: Confidence
    subjects: Sequence[Subject] = ()
    # The column names that it fits, in whichever dataset.
    columns: Sequence[str] = ()
    # Names that it matches only in part. They are offered as choices, or used if nothing else matches.
    partly: Sequence[Subject] = ()
    words: Sequence[str] = ()
    # The match is inexact, so the reply says which name was assumed.
    loose: bool = False
    # Tokens elsewhere that are part of it, as in "in orders, drop amount".
    also: range = field(default=range(0))


def find_mentions(tokens: Sequence[Token], lexicon: Lexicon) -> list[Mention]:
    """In order; the longest wins an overlap. An identifier that matches nothing has no subjects."""
    found = [_written(token.text, at, lexicon) for at, token in enumerate(tokens) if token.is_name]
    words = [_words(token, lexicon) for token in tokens]
    for whole in (True, False):
        for length in range(_LONGEST_NAME, 0, -1):
            for first in range(len(tokens) - length + 1):
                span = range(first, first + length)
                if all(words[at] for at in span) and (
                    mention := _spoken(span, tokens, words, lexicon, whole)
                ):
                    found.append(mention)
                    words[first : first + length] = [[]] * length
    taken = {at for one in found if one.confidence > Confidence.PART for at in range(one.first, one.stop)}
    found = [_with_context(mention, tokens, taken, lexicon) for mention in found]
    covered = {at for one in found if one.confidence > Confidence.PART for at in range(one.first, one.stop)}
    kept = [one for one in found if one.confidence > Confidence.PART or one.first not in covered]
    return sorted(kept, key=lambda mention: mention.first)


def _words(token: Token, lexicon: Lexicon) -> list[str]:
    if token.is_name:
        return []
    if is_common(token.text):
        return name_words(token.text)
    words = lexicon.corrected(token.text)
    # It could be a typo of a name or of an everyday word, so it is left uncorrected.
    return name_words(token.text) if respelled(token.text) != token.text else words


def _spoken(
    span: range, tokens: Sequence[Token], words: Sequence[list[str]], lexicon: Lexicon, whole: bool
) -> Mention | None:
    texts, given = [tokens[at].text for at in span], [word for at in span for word in words[at]]
    if len(set(given)) < len(given) or any(_NEVER_A_NAME.fullmatch(text) for text in (texts[0], texts[-1])):
        return None
    common = all(map(is_common, texts))
    if common and not whole:
        return None
    named = lexicon.loosely(given, whole=whole)
    columns = lexicon.columns(given, whole=whole)
    if len(texts) > 1 and any(_is_qualifier(text) for text in texts):
        # "Orders yesterday" is not `yesterday_orders`, though "daily revenue" is `revenue_daily`.
        named = [one for one in named if _in_order(given, one.name)]
        columns = [name for name in columns if _in_order(given, name)]
    if not (named or columns):
        return None
    confidence = Confidence.PHRASE if len(given) > 1 else Confidence.WORD if whole else Confidence.PART
    if common and not (named and len(given) > 1):
        confidence = Confidence.COMMON
    partly = [] if named else lexicon.loosely(given, whole=False)
    loose = not whole or given != name_words(" ".join(texts)) or bool(len(texts) > 1 and named)
    return Mention(span.start, span.stop, confidence, _wholes(named), columns, _wholes(partly), given, loose)


def _is_qualifier(word: str) -> bool:
    """Whether it is a word that questions are made of, other than one for a kind of thing."""
    found = meaning([word])
    return word == "yesterday" or bool(found and not found.kind)


def _in_order(words: Sequence[str], name: str) -> bool:
    own = [word for word in name_words(name) if word in words]
    return own[-len(words) :] == [word for word in words if word in own]


def _wholes(named: Sequence[Dataset | Job]) -> list[Subject]:
    return [Subject(one) for one in named]


def _written(text: str, at: int, lexicon: Lexicon) -> Mention:
    text = re.sub(r"\.(sql|avsc)$", "", text)
    mention = Mention(at, at + 1, Confidence.WRITTEN, words=lexicon.corrected(text))
    columns = lexicon.columns(mention.words)
    if named := lexicon.exactly(text):
        return replace(mention, subjects=_wholes(named), columns=columns)
    missing = None
    for dot in reversed([found.start() for found in re.finditer(r"[.:]", text)][:_MOST_PARTS]):
        exact = lexicon.exactly(text[:dot])
        datasets = datasets_of(_wholes(exact or lexicon.loosely(lexicon.corrected(text[:dot]))), lexicon)
        column = text[dot + 1 :]
        if held := [
            Subject(one, name) for one in datasets[:50] if (name := _column_of(one, column, lexicon))
        ]:
            return replace(mention, subjects=held, loose=not exact)
        if held := lexicon.holders(lexicon.columns(lexicon.corrected(column)), datasets):
            return replace(mention, subjects=held, loose=True)
        missing = missing or [Subject(one, column) for one in datasets]
    named = lexicon.loosely(mention.words)
    if named or columns:
        loose = bool(named) or text not in map(str.lower, columns)
        return replace(mention, subjects=_wholes(named), columns=columns, loose=loose)
    # Kept so that the reply can name the column that is missing, and the nearest ones.
    return replace(mention, subjects=(missing or [])[:1])


def _column_of(dataset: Dataset, text: str, lexicon: Lexicon) -> str | None:
    try:
        return lexicon.catalog.find_column(dataset, text)
    except InputError:
        return None


def datasets_of(subjects: Sequence[Subject], lexicon: Lexicon) -> list[Dataset]:
    """A job stands for what it writes."""
    found = (lexicon.outputs[one.of] if isinstance(one.of, Job) else [one.of] for one in subjects)
    return list(dict.fromkeys(dataset for datasets in found for dataset in datasets))


def _with_context(mention: Mention, tokens: Sequence[Token], taken: set[int], lexicon: Lexicon) -> Mention:
    """Narrows it by the words around it: "the orders_ingest job", "orders in Kafka", "the amount column"."""

    def text(at: int) -> str:
        return tokens[at].text if 0 <= at < len(tokens) else ""

    def narrowed(at: int, first: int, stop: int) -> Mention | None:
        word = "".join(name_words(text(at)))
        fitting = [one for one in mention.subjects or mention.partly if lexicon.fits(one.of, word)]
        if at in taken or not fitting:
            return None
        # "The finance dashboard" is one dashboard, where "finance dashboards" are those of a team.
        is_one = text(first - 1) == "the" and singular(text(at)) == text(at)
        if mention.confidence == Confidence.PART and not is_one and meaning([text(at)]):
            return None
        confidence = max(mention.confidence, Confidence.WORD)
        return replace(
            mention, first=first, stop=stop, confidence=confidence, subjects=fitting, partly=(), columns=()
        )

    if mention.columns and _COLUMN_NOUNS & {text(mention.stop), text(mention.first - 1)}:
        confidence = max(mention.confidence, Confidence.WORD)
        return replace(mention, subjects=(), partly=(), confidence=confidence)
    if not mention.confidence:
        return mention
    for _ in range(3):
        first, stop = mention.first, mention.stop
        place = stop + 1 + (text(stop + 1) in ("the", "our"))
        options = [narrowed(stop, first, stop + 1)] if text(stop) not in _ALSO_VERBS else []
        if text(first - 2) in ("the", "our", "a") or not is_common(text(first - 1)):
            options.append(narrowed(first - 1, first - 1, stop))
        if text(stop) in ("in", "on") and mention.subjects:
            options.append(narrowed(place, first, place + 1))
        mention = next(filter(None, options), mention)
    return mention


def paired(mentions: Sequence[Mention], tokens: Sequence[Token], lexicon: Lexicon) -> list[Mention]:
    """Joins each column to the dataset that is named with it."""
    mentions = list(mentions)
    while pair := next(_pairs(mentions, tokens, lexicon), None):
        column, dataset, joined = pair
        # In "the order status in stg_orders", "order" only describes the column.
        lead = next(
            (one for one in mentions if one.stop == joined.first and one.confidence == Confidence.WORD), None
        )
        if lead and column.first < dataset.first:
            joined = replace(joined, first=lead.first)
            mentions = [one for one in mentions if one is not lead]
        mentions = [joined if one is column else one for one in mentions if one is not dataset]
        # In "amount and currency of orders", both are of orders.
        for index, other in enumerate(mentions):
            held = lexicon.holders(other.columns, datasets_of(joined.subjects, lexicon))
            if held and other.confidence and _between(other, joined, tokens) in ("and", "or", ","):
                mentions[index] = replace(other, subjects=held, columns=(), confidence=joined.confidence)
    return mentions


def _pairs(
    mentions: Sequence[Mention], tokens: Sequence[Token], lexicon: Lexicon
) -> Iterator[tuple[Mention, Mention, Mention]]:
    wholes = [
        one for one in mentions if (one.subjects or one.partly) and not any(s.column for s in one.subjects)
    ]
    pairs = [(column, dataset) for dataset in wholes for column in mentions if column is not dataset]

    def closeness(pair: tuple[Mention, Mention]) -> tuple[bool, int, int]:
        column, dataset = pair
        return (
            not _are_near(column, dataset, tokens),
            -dataset.confidence,
            len(_between(column, dataset, tokens)),
        )

    for column, dataset in sorted(pairs, key=closeness):
        if any(one.column for one in column.subjects) or (column.subjects and not column.columns):
            continue
        near = _are_near(column, dataset, tokens)
        if not near and (column.subjects or not column.confidence or not dataset.subjects):
            continue
        # In "does orders use amount", the column is another table's.
        if dataset.first < column.first and _is_verb(_between(column, dataset, tokens)):
            continue
        datasets = datasets_of(dataset.subjects or dataset.partly, lexicon)
        exact = lexicon.holders(column.columns, datasets)
        similar = lexicon.columns(column.words, whole=False) if near and column.confidence else []
        held = exact or ([] if column.subjects else lexicon.holders(similar, datasets))
        if not held and near and column.confidence and dataset.subjects and datasets:
            held = [
                Subject(datasets[0], "_".join(token.text for token in tokens[column.first : column.stop]))
            ]
        if held:
            first, stop = min(column.first, dataset.first), max(column.stop, dataset.stop)
            confidence = max(dataset.confidence, Confidence.PHRASE)
            joined = Mention(first, stop, confidence, held, loose=column.loose or dataset.loose or not exact)
            if not near:
                joined = replace(
                    joined, first=column.first, stop=column.stop, also=range(dataset.first, dataset.stop)
                )
            yield column, dataset, joined


def _is_verb(words: str) -> bool:
    found = meaning([words.partition(" ")[0]]) if not words.endswith(" its") else None
    return bool(found and found.senses & {Sense.USES, Sense.FEEDS})


def _are_near(column: Mention, dataset: Mention, tokens: Sequence[Token]) -> bool:
    connector = _COLUMN_FIRST if column.first < dataset.first else _DATASET_FIRST
    return bool(connector.fullmatch(_between(column, dataset, tokens)))


def _between(one: Mention, other: Mention, tokens: Sequence[Token]) -> str:
    return " ".join(token.text for token in tokens[min(one.stop, other.stop) : max(one.first, other.first)])
