"""Statements that are recognised by their keywords and never bound: harmless ones, and those left unread."""

import re

from callisto_dagster.model.code import Skipped
from callisto_dagster.model.fingerprint import digest
from callisto_dagster.sql.parser.tokens import T, Tokens, spelling, word

_MAKES = r"CREATE(\ OR\ (REPLACE|ALTER))?"
_MANAGES = rf"({_MAKES}|ALTER|DROP)"
# Statements that touch neither data nor who may read it. They are matched against all their words.
_HARMLESS = re.compile(
    rf"""(
    SHOW|DESC|DESCRIBE|EXPLAIN(?!.*\ ANALY[SZ]E\b)|COMMENT|ANALYZE|UPDATE\ STATISTICS|REINDEX|CHECKPOINT
    |(VACUUM|OPTIMIZE)(?!.*\ (RETAIN|FINAL|DEDUPLICATE|INTO)\b)|UNCACHE|CLEAR\ CACHE|REFRESH\ TABLE
    |LOCK|UNLOCK|COMMIT|SAVEPOINT|RELEASE|START\ TRANSACTION|BEGIN(\ (TRAN|TRANSACTION|WORK|NAME|ISOLATION)|$)
    |END(\ \S+){{0,2}}$|PRINT|RAISE\ (NOTICE|INFO|DEBUG|LOG|WARNING)|LIST|LS|INSTALL|SET\ NOCOUNT
    |USE\ WAREHOUSE|({_MAKES}|ALTER)\ (WAREHOUSE(?!.*\ RENAME\b)|RESOURCE\ MONITOR)
    |{_MAKES}\ (DATABASE\ )?(ROLE|USER|GROUP)|CREATE\ EXTENSION
    |CREATE(\ OR\ ALTER)?(\ TRANSIENT)?\ (SCHEMA|DATABASE|CATALOG)(?!.*\ (CLONE|CREATE|FROM)\b)
    |{_MANAGES}(\ ((NON)?CLUSTERED|COLUMNSTORE|SEARCH|VECTOR|FULLTEXT|SPATIAL|BITMAP))*\ (INDEX|STATISTICS)
    |ALTER\ (SCHEMA|DATABASE)(\ IF\ EXISTS)?\ \S+(\ \.\ \S+)*
        \ (UN)?SET\ (COMMENT|WAREHOUSE)(\ =\ \S+)?$
    |EXEC(UTE)?\ (SYS\ \.\ )?SP_(ADD|UPDATE|DROP)EXTENDEDPROPERTY
    |ALTER\ TABLE\ \S+(\ \.\ \S+)*\ (SET\ PROPERTIES\ EXTRA_PROPERTIES\ =(?!.*\ =\ )|EXECUTE\ OPTIMIZE)
    )(\ |$)""",
    re.VERBOSE,
)
# Procedures that only describe a table or refresh a cache. sqlglot keeps all that follows CALL as one string.
_HARMLESS_CALL = re.compile(r"(?i)\s*(?:[\w\"]+\.)*(?:alter_view_properties|flush_metadata_cache)\s*\(")
# Among a table's free-form properties, a key and a value such as `'public', 'false'`.
_NOT_PUBLIC = re.compile(r"(?i)\b(?:public\W+false|private\W+true)\b")
# Statements that may shape data or access, and that define nothing which a query could read.
_SKIPPED = re.compile(
    rf"""(
    GRANT|REVOKE|DENY|EXPLAIN|VACUUM|OPTIMIZE|REFRESH|MSCK|UNSET|RESET|REMOVE|RM|PUT|GET|PRAGMA|ATTACH|DETACH
    |ASSERT|RETURN|USE\ (ROLE|SECONDARY)|ALTER\ DEFAULT\ PRIVILEGES|COPY\ FILES
    |ALTER\ (TASK|PIPE|ALERT|STREAM)(?!.*\ AS\b)|(CREATE\ OR\ REPLACE|ALTER)(\ TRANSIENT)?\ (SCHEMA|DATABASE)
        (?!.*\ (CLONE|RENAME|SWAP)\b)
    |{_MANAGES}(\ (TEMP|TEMPORARY|UNIQUE|(NON)?CLUSTERED|PERSISTENT))*
        \ (INDEX|(DATABASE\ )?ROLE|USER|GROUP|WAREHOUSE|SESSION|STAGE|FILE\ FORMAT|SEQUENCE|TAG|EXTENSION
        |SECRET|SHARE|(\w+\ ){{0,2}}INTEGRATION|GIT\ REPOSITORY|RESOURCE\ MONITOR|NETWORK
        |(AUTHENTICATION|PASSWORD)\ POLICY)
    )(?=\ |$)""",
    re.VERBOSE,
)
USE_ROLE = "the USE ROLE statement"
_MAX_WORDS = 200


def skipped_part(what: str, tokens: Tokens, only_if_lost: bool = False) -> Skipped:
    """A record of tokens that go into no fingerprint. Its line counts from the start of their own text."""
    content = digest(*spelling(without_comments(tokens)))
    return Skipped(what=what, digest=content, line=tokens[0].line, only_if_lost=only_if_lost)


def without_comments(tokens: Tokens) -> Tokens:
    """Leaves out each `COMMENT = '...'` that describes an object or a column."""
    dropped: set[int] = set()
    for at in range(len(tokens)):
        if word(tokens, at) == "COMMENT":
            text = at + (2 if word(tokens, at + 1) == "=" else 1)
            if text < len(tokens) and tokens[text].token_type in (T.STRING, T.RAW_STRING):
                dropped.update(range(at, text + 1))
    return [token for at, token in enumerate(tokens) if at not in dropped]


def opening_words(tokens: Tokens) -> str:
    """A statement's first words in capitals, with `?` for each quoted name or string."""
    return " ".join(word(tokens, at) or "?" for at in range(min(len(tokens), _MAX_WORDS)))


def skipped_statement(tokens: Tokens) -> list[Skipped] | None:
    """For a statement that is never bound, what to report as skipped. None for any other statement."""
    opening = opening_words(tokens)
    if _HARMLESS.match(opening) or (
        word(tokens, 0) == "CALL" and _HARMLESS_CALL.match("".join(token.text for token in tokens[1:9]))
    ):
        sets_properties = "PROPERTIES" in opening.upper() or word(tokens, 0) == "CALL"
        closed = _NOT_PUBLIC.findall(" ".join(token.text for token in tokens)) if sets_properties else []
        what = "a property that closes a table to its readers"
        return [Skipped(what=what, digest=digest(*closed), line=tokens[0].line)] if closed else []
    found = _SKIPPED.match(opening)
    if found is None:
        return None
    # Snowflake's GRANT OWNERSHIP can end in REVOKE CURRENT GRANTS.
    only_gives = found.group() == "GRANT" and word(tokens, max(len(tokens) - 3, 0)) != "REVOKE"
    return [skipped_part(f"the {found.group()} statement", tokens, only_if_lost=only_gives)]
