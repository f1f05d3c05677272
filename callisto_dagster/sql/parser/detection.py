"""Tells a repository's dialect from its own SQL, by words and signs that only some engines accept."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct


class DialectGuess(Struct, frozen=True):
    dialect: str
    proved: bool
    """The SQL holds something that no other engine accepts, and next to nothing that this one refuses."""


# The engines that accept each marker. Where the SQL fits several, the first here is taken.
_DIALECTS = (
    "snowflake", "bigquery", "postgres", "databricks", "trino", "duckdb", "redshift", "mysql", "tsql",
    "clickhouse", "oracle", "sqlite", "athena",
)  # fmt: skip
# A name before `(` is a function. A user may define one of any name, so a function is never proof.
_FUNCTIONS = {
    "snowflake": "object_construct object_construct_keep_null array_construct try_to_number try_to_date "
    "to_varchar to_timestamp_ntz to_variant object_agg",
    "snowflake databricks": "iff try_parse_json zeroifnull",
    "snowflake databricks redshift tsql": "dateadd",
    "snowflake redshift oracle trino athena databricks duckdb": "listagg",
    "bigquery": "safe_divide generate_date_array generate_array farm_fingerprint format_date parse_date "
    "timestamp_sub timestamp_trunc regexp_contains logical_or logical_and to_json_string generate_uuid",
    "trino athena": "approx_distinct date_parse from_iso8601_timestamp json_format to_unixtime "
    "from_iso8601_date bytearray_to_uint256 bytearray_substring varbinary_substring varbinary_to_uint256",
    "trino athena bigquery": "json_extract_scalar",
    "databricks": "collect_list collect_set get_json_object explode_outer posexplode named_struct read_files",
    "postgres": "jsonb_build_object jsonb_agg jsonb_array_elements jsonb_each to_tsvector json_build_object",
    "postgres duckdb redshift": "generate_series",
    "duckdb": "read_parquet read_csv_auto read_json_auto read_csv list_transform struct_pack list_aggregate",
    "duckdb sqlite": "strftime",
    "tsql redshift snowflake databricks": "getdate",
    "tsql": "sysdatetime newid scope_identity object_id getutcdate",
    "mysql": "str_to_date last_insert_id",
    "sqlite": "julianday",
    "clickhouse": "todate todatetime toyyyymm tostartofmonth tostartofday uniqexact arrayjoin grouparray",
}
# Each marker is a word, a pattern that must match where the word starts, and the engines that accept it.
_SYNTAX = (
    ("lateral", r"lateral\s+flatten\s*\(", "snowflake"),
    ("table", r"table\s*\(\s*(flatten|generator)\s*\(", "snowflake"),
    ("timestamp_tz match_by_column_name target_lag storage_integration", "", "snowflake"),
    ("timestamp_ntz timestamp_ltz", "", "snowflake databricks"),
    ("variant", r"(?<=::)variant|(?<=\w )variant\s*[,)]", "snowflake databricks duckdb"),
    ("create", r"create\s+(or\s+\w+\s+)?(transient|dynamic|secure|file\s+format)\s", "snowflake"),
    ("create", r"create\s+(or\s+\w+\s+)?(stage|pipe|task|warehouse|semantic\s+view|cortex)\s", "snowflake"),
    ("stream", r"stream\s+(if\s+not\s+exists\s+)?[\w.]+\s+on\s+(table|view|stage)\s", "snowflake"),
    ("copy", r"copy\s+grants\b", "snowflake"),
    ("use", r"use\s+(role|warehouse)\s", "snowflake"),
    ("masking", r"masking\s+policy\b", "snowflake redshift"),
    ("create", r"create\s+(or\s+\w+\s+)?(masking|row\s+access)\s+policy\s[^;(]*\bas\s*\(", "snowflake"),
    ("create", r"create\s+or\s+alter\s+table\s", "snowflake"),
    ("language", r"language\s+javascript\b", "snowflake mysql"),
    ("runtime_version", r"\w+\s*=\s*(''|\d[\d.]*)\s+(packages|handler|imports)\s*=", "snowflake"),
    ("procedure", r"procedure\s[^;$]*\breturns\s[^;$]*\blanguage\s+(javascript|python)\b", "snowflake"),
    ("resultset sqlrowcount", "", "snowflake"),
    ("immediate", r"immediate\s+\$\$", "snowflake"),
    ("returns", r"returns\s[^;$]*\bas\s+\$\$", "snowflake postgres redshift databricks"),
    ("copy", r"copy\s+into\s+(@|\S+\s+from\s+@)", "snowflake"),
    ("number", r"number\s*\(\s*\d", "snowflake oracle"),
    ("qualify", r"qualify\s+\w+\s*\(", "snowflake bigquery databricks duckdb redshift clickhouse"),
    ("safe_cast", r"safe_cast\s*\(", "bigquery"),
    ("safe_offset safe_ordinal", r"\w+\s*\(", "bigquery"),
    ("bignumeric _table_suffix _partitiontime", "", "bigquery"),
    ("select", r"select\s+as\s+(struct|value)\b", "bigquery"),
    ("int64 float64", "", "bigquery clickhouse duckdb"),
    ("unnest", r"unnest\s*\(", "bigquery postgres trino athena duckdb"),
    ("try_cast", r"try_cast\s*\(", "snowflake databricks trino athena duckdb tsql redshift"),
    ("as", r"as\s+(row\s*\(|(array|map)\s*\(\s*(row|varchar|bigint|varbinary)\b)", "trino athena duckdb"),
    ("uint256 int256", "", "trino clickhouse"),
    ("external_location", r"\w+\s*=", "athena trino"),
    ("lateral", r"lateral\s+view\b", "databricks"),
    ("using", r"using\s+(delta|parquet)\b", "databricks"),
    ("refresh", r"(?<=or )refresh\s", "databricks"),
    ("streaming live", r"(streaming|live)\s+(live\s+)?(table|view)\s", "databricks"),
    ("apply auto", r"(apply\s+changes|auto\s+cdc)\s", "databricks"),
    ("flow", r"(?<=create )flow\s", "databricks"),
    ("zorder", r"zorder\s+by\b", "databricks"),
    ("tblproperties", "", "databricks athena"),
    ("plpgsql", "", "postgres redshift"),
    ("jsonb bigserial tsvector regclass", "", "postgres"),
    ("serial", r"serial\s+(primary|not)\b", "postgres mysql"),
    ("create", r"create\s+(extension|(unique\s+)?index\s+concurrently)\s", "postgres"),
    ("on", r"on\s+conflict\b", "postgres duckdb sqlite"),
    ("distinct", r"distinct\s+on\s*\(", "postgres duckdb clickhouse"),
    ("diststyle", r"diststyle\s+(key|all|even|auto)\b", "redshift"),
    ("distkey sortkey", r"\w+\s*\(", "redshift"),
    ("iam_role", r"iam_role\s+(''|default)", "redshift"),
    ("no", r"no\s+schema\s+binding", "redshift"),
    ("hugeint ubigint", "", "duckdb"),
    ("create", r"create\s+(or\s+replace\s+)?macro\s", "duckdb"),
    ("auto_increment", "", "mysql"),
    ("engine", r"engine\s*=\s*(innodb|myisam)", "mysql"),
    ("on", r"on\s+duplicate\s+key\b", "mysql"),
    ("nolock uniqueidentifier datetime2 nocount", "", "tsql"),
    ("nvarchar varchar", r"\w+\s*\(\s*max\s*\)", "tsql redshift"),
    ("cross outer", r"\w+\s+apply\b", "tsql oracle"),
    ("select", r"select\s+top\s*\(?\s*\d", "tsql snowflake redshift clickhouse"),
    ("dbo", r"dbo\]?\.", "tsql snowflake"),
    ("primary", r"primary\s+key\s+autoincrement\b", "sqlite snowflake"),
    ("without", r"without\s+rowid\b", "sqlite"),
    ("pragma", r"pragma\s+(foreign_keys|journal_mode|user_version)\b", "sqlite"),
    ("engine", r"engine\s*=?\s*\w*mergetree", "clickhouse"),
    ("lowcardinality", r"\w+\s*\(", "clickhouse"),
    ("prewhere", "", "clickhouse"),
    ("varchar2", "", "oracle snowflake"),
    ("pls_integer dbms_output sys_refcursor", "", "oracle"),
)  # fmt: skip
_SIGNS = (
    (re.compile(r"`[a-z][\w-]*-[\w-]+\.\w+\.[\w*$]+`"), "bigquery"),
    (re.compile(r"`"), "bigquery databricks mysql clickhouse sqlite athena"),
    (re.compile(r"::[a-z]"), "snowflake postgres databricks duckdb redshift clickhouse"),
    (re.compile(r":(?<=\w:)[a-z_][\w.]*::[a-z]"), "snowflake databricks"),
    (re.compile(r"\]\.\["), "tsql sqlite"),
)
_NOT_CODE = re.compile(
    r"--[^\n]*|/\*.*?\*/|\{#.*?#\}|\{\{.*?\}\}|\{%.*?%\}|#(?<![^\n ]#) [^\n]*|//[^\n]*"
    r"|\"{3}.*?\"{3}|'{3}.*?'{3}|'(?:[^'\\]|\\.)*'|\"[^\"\n]*\"",
    re.S,
)
# The body of a routine in another language, whose signs say nothing of the SQL.
_OTHER_CODE = re.compile(
    r"(?is)(language\s++(?:javascript|python|java|scala)\b[^$;]{0,2000}+)\$\$.*?(?:\$\$|\Z)"
)
_FOR_SEVERAL_ENGINES = re.compile(r"target\.type|adapter\.(type|dispatch)|macro\s+[a-z]+__")
_WORD = re.compile(r"\w+")
_MAX_LENGTH = 20_000
# A dialect is still proved when fewer than one file in this many holds syntax that it refuses.
_FILES_PER_MISFIT = 10

Marker = tuple[frozenset[str], bool]
"""The engines that accept it, and whether it can be proof."""

_BY_WORD: dict[str, list[tuple[re.Pattern[str], Marker]]] = {}
for _words, _pattern, _engines, _is_syntax in (
    *((*row, True) for row in _SYNTAX),
    *((names, r"\w+\s*\(", engines, False) for engines, names in _FUNCTIONS.items()),
):
    for _word in _words.split():
        _BY_WORD.setdefault(_word, []).append(
            (re.compile(_pattern), (frozenset(_engines.split()), _is_syntax))
        )


def _markers(text: str) -> set[Marker]:
    if _FOR_SEVERAL_ENGINES.search(text, 0, _MAX_LENGTH):
        return set()
    text = _OTHER_CODE.sub(r"\1$$ $$", text[:_MAX_LENGTH]) if "$$" in text else text
    code = _NOT_CODE.sub(lambda found: " '' " if found.group()[0] == "'" else " ", text[:_MAX_LENGTH]).lower()
    found = {(frozenset(engines.split()), True) for sign, engines in _SIGNS if sign.search(code)}
    for word in _BY_WORD.keys() & _WORD.findall(code):
        starts = [at.start() for at in re.finditer(rf"{word}\b(?<![\w.]{word})(?<!function {word})", code)]
        found.update(
            marker for pattern, marker in _BY_WORD[word] if any(pattern.match(code, at) for at in starts)
        )
    return found


def detect_dialect(texts: Iterable[str]) -> DialectGuess | None:
    """The dialect that most of these scripts or templates fit. None if nothing in them tells.

    >>> detect_dialect(["select safe_cast(amount as float64) from orders"])
    DialectGuess(dialect='bigquery', proved=True)
    """
    files = [markers for markers in map(_markers, texts) if markers]
    if not files:
        return None
    weights: Counter[str] = Counter()
    for engines, _ in (marker for markers in files for marker in markers):
        weights.update(dict.fromkeys(engines, 1 + len(_DIALECTS) // len(engines)))
    best = max(_DIALECTS, key=weights.__getitem__)
    syntax = [[engines for engines, is_syntax in markers if is_syntax] for markers in files]
    against = sum(any(best not in engines for engines in file) for file in syntax)
    fitting = {engines for file in syntax for engines in file if best in engines}
    # Athena runs Trino's queries.
    rivals = frozenset(_DIALECTS).intersection(*fitting) - {best, "athena" if best == "trino" else best}
    return DialectGuess(best, not rivals and against * _FILES_PER_MISFIT < len(files))
