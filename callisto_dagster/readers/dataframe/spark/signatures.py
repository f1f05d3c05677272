"""Which arguments of the libraries' functions are constants. Any other string names a column."""

# A function's parameters in order. A `'` marks a constant, and `...` stands for any number more.
_BOTH = """
    round bround: col scale
    substring: str pos len
    ntile: n
    to_date to_timestamp: col format'
    unix_timestamp from_unixtime: timestamp format'
    trunc: date format'
    date_format: date format'
    date_trunc: format' timestamp
    from_utc_timestamp to_utc_timestamp: timestamp tz'
    next_day: date dayOfWeek'
    regexp_replace: string pattern' replacement'
    regexp_extract: str pattern' idx
    substring_index: str delim' count
    listagg string_agg listagg_distinct string_agg_distinct: col delimiter'
    collate: col collation'
    sort_array: col asc
    sha2: col numBits
    date_add date_sub: start days
    add_months: start months
    rand randn: seed
    instr: str substr'
    locate: substr' str pos
    array_remove: col element'
"""
_SPARK = """
    lag lead: col offset default'
    first last: col ignorenulls
    datediff date_diff: end start
    months_between: date1 date2 roundOff
    concat_ws: sep' ...
    format_string: format' ...
    split: str pattern' limit
    translate: srcCol matching' replace'
    lpad rpad: col len pad'
    encode decode: col charset'
    array_contains array_position array_append array_prepend map_contains_key: col value'
    array_insert: arr pos value'
    array_join: col delimiter' null_replacement'
    element_at: col extraction'
    get_json_object: col path'
    json_tuple: col ...'
    from_json from_csv from_xml: col schema' options
    to_json to_csv: col options
    schema_of_json schema_of_csv schema_of_xml: text' options
    variant_get try_variant_get: v path' targetType'
    timestamp_diff: unit' start end
    timestamp_add: unit' quantity ts
    raise_error: errMsg'
    assert_true: col errMsg'
    percentile_approx approx_percentile: col percentage accuracy
    approx_count_distinct: col rsd
"""
_SNOWPARK = """
    lag lead: e offset default_value' ignore_nulls
    to_char to_varchar to_time to_binary try_to_date try_to_timestamp: c format'
    dateadd datediff timestampadd timestampdiff: part' col1 col2
    date_part: part' e
    concat_ws_ignore_nulls: sep' ...
    last_day: expr part'
    previous_day: date day_of_week'
    iff: condition expr1' expr2'
    replace: subject pattern' replacement'
    regexp_count: subject pattern' position ...'
    regexp_substr regexp_like: subject pattern' ...'
    array_sort: array sort_ascending nulls_first
    flatten: col path' outer recursive mode'
"""


def _parsed(text: str) -> dict[str, tuple[str, ...]]:
    rows = (line.split(":") for line in text.splitlines() if line.strip())
    return {name: tuple(parameters.split()) for names, parameters in rows for name in names.split()}


# Both are looked up by whether the library is Snowpark.
SIGNATURES = {False: _parsed(_BOTH + _SPARK), True: _parsed(_BOTH + _SNOWPARK)}
_SAME = {"mean": "avg", "approxCountDistinct": "approx_count_distinct", "substr": "substring"}
ALIASES = {
    False: _SAME
    | {
        "create_map": "map",
        "extract": "date_part",
        "timestamp_diff": "timestampdiff",
        "timestamp_add": "timestampadd",
    },
    True: _SAME | {"collect_list": "array_agg"},
}
