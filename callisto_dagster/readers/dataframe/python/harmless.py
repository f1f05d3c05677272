"""The closed lists of code that cannot shape data, however it is edited."""

import ast
import re
from functools import lru_cache

from callisto_dagster.readers.dataframe.python.values import Keywords
from callisto_dagster.readers.scripts.python_sql import DESCRIBED, NOT_LOGIC, does_nothing

# Calling these only gives a value. If that value matters, it shows in the SQL or the call that it goes into.
_INERT_MODULES = re.compile(
    r"(?:logging|loguru|structlog|warnings|traceback|pprint|tqdm|typing|typing_extensions|abc|enum|__future__"
    r"|time|datetime|calendar|zoneinfo|pytz|dateutil|pendulum|decimal|fractions|math|statistics|string|re"
    r"|uuid|hashlib|base64|operator|itertools|functools|collections|contextlib|textwrap|copy|gc|platform"
    r"|getpass|inspect|dotenv|matplotlib|seaborn|plotly|IPython\.display|urllib\.parse|posixpath"
    r"|os\.(?:path|getcwd|getpid|sep|cpu_count|listdir|makedirs|mkdir)|sys\.(?:path|version\w*|std(?:out|err))"
    r"|json\.(?:dumps|loads)|yaml\.(?:safe_load|dump)|click\.(?:echo|secho)|typer\.echo|findspark"
    r"|numpy(?!\.(?:save|random\.seed)))(?:\.|$)"
)
_LOG_METHODS = frozenset({"debug", "info", "warn", "warning", "error", "exception", "critical", "success"})
_LOGGER = re.compile(r"(?i)log")
# Whatever their object is, these leave it and the world as they were.
_READING_METHODS = frozenset({
    "get", "items", "keys", "values", "lower", "upper", "strip", "lstrip", "rstrip", "split", "rsplit",
    "startswith", "endswith", "format", "strftime", "isoformat", "date", "total_seconds", "title", "zfill",
    "encode", "decode", "getLogger", "get_logger", "setLevel", "setLogLevel", "addHandler",
    "setFormatter", "add_output_metadata", "show", "printSchema", "display", "explain",
    "getNumPartitions", "isEmpty",
})  # fmt: skip
_OF_A_SQL_TASK = frozenset({"task_id", "sql", "query", "dag", "autocommit", "split_statements", "params"})
READ_AS_SCRIPT = "SQL that is read by itself"


_CHANGING_METHODS = frozenset({
    "append", "appendleft", "extend", "insert", "update", "add", "pop", "popleft", "remove", "discard",
    "clear", "setdefault", "sort", "reverse",
})  # fmt: skip


def changes_its_object(callee: str, name: str) -> bool:
    """Even a value that only the standard library has touched may be a list that is then added to."""
    return name in _CHANGING_METHODS and not callee.startswith(("sys.path", "loguru", "logging", "tqdm"))


@lru_cache(maxsize=4096)
def is_inert_module(dotted: str) -> bool:
    return _INERT_MODULES.match(dotted) is not None


def is_harmless_call(callee: str, name: str, keywords: Keywords) -> bool:
    """`callee` is the whole text of what is called, and `name` its last word."""
    if name.endswith("Operator") and "sql" in keywords:
        is_read = isinstance(keywords["sql"], list) and keywords["sql"] == [READ_AS_SCRIPT]
        return is_read and all(
            key in _OF_A_SQL_TASK - {"params"} or key.endswith("conn_id") for key in keywords
        )
    # Making one of Airflow's hooks does nothing, and its text is in each use of it.
    if name.endswith("Hook"):
        return True
    if name == "get":
        return not callee.startswith(("requests", "httpx"))
    return (
        name in _READING_METHODS or name in _LOG_METHODS or (name == "log" and bool(_LOGGER.search(callee)))
    )


def without_descriptions(name: str, keywords: Keywords) -> Keywords:
    """Leaves out what describes a task or controls its retries."""
    if not (keywords and DESCRIBED.fullmatch(name)):
        return keywords
    kept = {key: value for key, value in keywords.items() if key not in NOT_LOGIC}
    if isinstance(shared := kept.get("default_args"), dict):
        kept["default_args"] = {key: value for key, value in shared.items() if key not in NOT_LOGIC}
    return kept


def only_logs(body: list[ast.stmt]) -> bool:
    return all(isinstance(statement, ast.Pass) or does_nothing(statement) for statement in body)


def only_raises(body: list[ast.stmt]) -> bool:
    return bool(body) and isinstance(body[-1], ast.Raise) and only_logs(body[:-1])
