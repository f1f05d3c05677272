"""A frame of any library: one SELECT over other frames. The binder, and not the reader, knows its columns."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from callisto_dagster.model.fingerprint import digest
from callisto_dagster.readers.dataframe import fragments
from callisto_dagster.readers.dataframe.python.evaluator import Evaluator
from callisto_dagster.readers.dataframe.python.limits import MAX_FRAMES, EvaluationLimitError, check_size
from callisto_dagster.readers.dataframe.python.marks import END, FRAME, FRAMES, QUALIFIER, plain
from callisto_dagster.readers.dataframe.python.values import Unknown

# In the template of `Frame.each`, this stands for the column at hand.
EACH_COLUMN = fragments.name("each column")

JoinKind = Literal["INNER", "LEFT", "RIGHT", "FULL", "CROSS", "SEMI", "ANTI"]
# The `how` of a join in any of the libraries, without its underscores.
JOIN_KINDS: dict[str, JoinKind] = {
    "inner": "INNER", "cross": "CROSS", "outer": "FULL", "full": "FULL", "fullouter": "FULL", "left": "LEFT",
    "leftouter": "LEFT", "right": "RIGHT", "rightouter": "RIGHT", "semi": "SEMI", "leftsemi": "SEMI",
    "anti": "ANTI", "leftanti": "ANTI",
}  # fmt: skip
# A word in a connection's URL, class or format, and the dialect that it shows.
DIALECT_WORDS = {
    "snowflake": "snowflake", "redshift": "redshift", "postgres": "postgres", "psycopg": "postgres",
    "bigquery": "bigquery", "mysql": "mysql", "mssql": "tsql", "sqlserver": "tsql", "duckdb": "duckdb",
    "sqlite": "sqlite", "trino": "trino", "athena": "athena", "oracle": "oracle", "clickhouse": "clickhouse",
    "databricks": "databricks",
}  # fmt: skip


@dataclass(frozen=True)
class Engine:
    dialect: str
    # It refuses a missing column as soon as a frame is built, even if nothing uses that frame.
    is_eager: bool = True
    # A filter or a sort may use a column that an earlier step left out, and `a.x` outlives a join.
    sees_earlier_steps: bool = False
    # Its operators and functions take the types that they take in pandas and polars, and not in `dialect`.
    is_python: bool = False


class Frame:
    """Immutable. Its methods take SQL made with `fragments`, and names as `fragments.name` gives them."""

    def __init__(self, py: Evaluator, engine: Engine, sql: str, *, is_opaque: bool = False) -> None:
        if len(py.trace.frames) >= MAX_FRAMES:
            raise EvaluationLimitError(f"builds more than {MAX_FRAMES:,} frames")
        check_size(len(sql), is_text=True)
        py.spend(len(sql) // 200)
        self.py, self.engine, self.sql, self.is_opaque = py, engine, py.place.mark + sql, is_opaque
        self.number, self.is_imported = len(py.trace.frames), py.importing > 0
        self.place = py.place
        self.is_run = False  # set it where a lazy library computes the frame, and writes nothing
        self.inputs = [py.trace.frames[int(number)] for number in dict.fromkeys(FRAMES.findall(sql))]
        # A bit for itself and for each frame that it is built from.
        self.lineage: int = 1 << self.number
        for source in self.inputs:
            self.lineage |= source.lineage
        self.digest: str = digest(FRAMES.sub(lambda found: py.trace.frames[int(found[1])].digest, plain(sql)))
        py.trace.frames.append(self)

    def __str__(self) -> str:
        """Its name in SQL. A value's `describe` uses it too."""
        return f"{FRAME}{self.number}{END}"

    @property
    def steps(self) -> list["Frame"]:
        """The frames that it is built from, and then itself."""
        return [one for one in self.py.trace.frames[: self.number + 1] if self.lineage >> one.number & 1]

    @cached_property
    def qualifier(self) -> str:
        """Put this before a column's name to say that it is this frame's."""
        return f"{QUALIFIER}{self.number}{END}"

    @staticmethod
    def of_table(py: Evaluator, engine: Engine, written: Any) -> "Frame":
        frame = Frame(py, engine, f"SELECT * FROM {fragments.table(py, written)}")
        py.trace.reads += 1
        return frame

    @staticmethod
    def of_files(py: Evaluator, engine: Engine, paths: Sequence[Any]) -> "Frame":
        locations = [fragments.string(fragments.location(py, path)) for path in paths]
        py.trace.reads += 1
        return Frame.stacked([Frame(py, engine, f"SELECT * FROM {one}") for one in locations])

    @staticmethod
    def stacked(frames: Sequence["Frame"]) -> "Frame":
        first, *others = frames
        return first.combine("UNION ALL BY NAME", others) if others else first

    @staticmethod
    def of_query(py: Evaluator, engine: Engine, text: Any) -> "Frame":
        """The result of the user's own SELECT."""
        frame = Frame(py, engine, f"SELECT * FROM ({fragments.user_sql(py, text, engine.dialect)}) AS query")
        py.trace.reads += 1
        return frame

    @staticmethod
    def of_unknown(value: Unknown, engine: Engine) -> "Frame":
        """What code that we cannot follow returns. Any frame that went into that code is its input."""
        frames = dict.fromkeys(found[0] for found in FRAMES.finditer(value.text))
        code = digest(FRAMES.sub("frame", value.text))
        inputs = f" FROM {', '.join(frames)}" if frames else ""
        return Frame(value.py, engine, f"SELECT __opaque('{code}'){inputs}", is_opaque=True)

    def wrapped(self, package: str) -> Any:
        """The DataFrame of `pandas`, `polars`, `pyspark` or `snowflake.snowpark` that has these rows."""
        return self.py.environment.libraries.wrap(package, self)

    def step(self, sql: str) -> "Frame":
        """Any SELECT. Name this frame and others in it with `f"{frame}"`."""
        return Frame(self.py, self.engine, sql)

    def select(self, items: Iterable[str], rest: str = "") -> "Frame":
        return self.step(f"SELECT {', '.join(items)} FROM {self} {rest}")

    def with_columns(self, columns: Mapping[str, str]) -> "Frame":
        """Replaces each column that exists, and appends the others. All see the frame as it was."""
        return self.select([f"__with({_pairs(columns)})"]) if columns else self

    def drop(self, columns: Sequence[str], *, must_exist: bool = False) -> "Frame":
        return self.select([*_required(columns, must_exist), f"__drop({', '.join(columns)})"])

    def rename(self, names: Mapping[str, str], *, must_exist: bool = False) -> "Frame":
        """Renames all at once, so that two columns can swap names."""
        return self.select([*_required(list(names), must_exist), f"__rename({_pairs(names)})"])

    def require(self, columns: Sequence[str]) -> "Frame":
        """The same frame, which fails unless these expressions bind."""
        return self.select([*_required(columns, True), "*"])

    def fail(self, message: str, column: str = "") -> "Frame":
        """The library raises here. `message` is shown, so it must hold no literal but a column's name."""
        return self.select([f"__fail({fragments.string(message)}, {fragments.string(column)})", "*"])

    def filter(self, condition: str) -> "Frame":
        return self.select(["*"], f"WHERE {condition}")

    def group(self, keys: Sequence[str], aggregates: Sequence[str], subtotals: str = "") -> "Frame":
        """`keys` are select items. `subtotals` is ROLLUP or CUBE."""
        positions = ", ".join(str(at + 1) for at in range(len(keys)))
        grouping = f"GROUP BY {subtotals} ({positions})" if subtotals else f"GROUP BY {positions}"
        return self.select([*keys, *aggregates], grouping if keys else "")

    def distinct(self) -> "Frame":
        return self.step(f"SELECT DISTINCT * FROM {self}")

    def first_of_each(self, keys: Sequence[str], order: str = "") -> "Frame":
        window = f"PARTITION BY {', '.join(keys)}" + (f" ORDER BY {order}" if order else "")
        return self.qualify(f"row_number() OVER ({window}) = 1")

    def qualify(self, condition: str) -> "Frame":
        """Filters by a condition that has a window in it."""
        if self.engine.dialect not in ("trino", "presto", "athena"):  # Their parser does not know QUALIFY.
            return self.select(["*"], f"QUALIFY {condition}")
        passes = fragments.name("passes the filter")
        return self.with_columns({passes: condition}).filter(passes).drop([passes])

    def order(self, keys: Sequence[str]) -> "Frame":
        return self.select(["*"], f"ORDER BY {', '.join(keys)}")

    def limit(self, count: str) -> "Frame":
        return self.select(["*"], f"LIMIT {count}")

    def tagged(self, what: str) -> "Frame":
        """The same columns with other rows, as after sampling. `what` is a constant that says how."""
        return self.select([f"__tagged({what})", "*"])

    def with_options(self, options: Mapping[str, Any]) -> "Frame":
        """Puts settings that may shape data, if there are any, into its fingerprint."""
        return self.tagged(fragments.constant(self.py, options)) if options else self

    def evolving(self) -> "Frame":
        """The same frame, as the source of an INSERT or a MERGE that may add columns to its table."""
        return self.select(["__evolves()", "*"])

    def joinable(self, other: "Frame") -> "Frame":
        """`other`, under a name of its own if it is this very frame."""
        return other.select(["*"]) if other is self else other

    def join(
        self, other: "Frame", kind: JoinKind, *, on: str = "", using: Sequence[str] = (), items: str = "*"
    ) -> "Frame":
        """Take `other` from `joinable`. With `items=suffixed(...)`, names that clash get suffixes."""
        condition = f"USING ({', '.join(using)})" if using else f"ON {on}" if on else ""
        words = f"LEFT {kind}" if kind in ("SEMI", "ANTI") else kind
        return self.step(f"SELECT {items} FROM {self} {words} JOIN {other} {condition}")

    def combine(self, operator: str, others: Sequence["Frame"], *, same_columns: bool = False) -> "Frame":
        """`operator` is UNION ALL, UNION ALL BY NAME, EXCEPT and so on."""
        first = self
        if same_columns:
            first = self.select([f"__same_columns({', '.join(map(str, others))})", "*"])
        return self.step(f" {operator} ".join(f"SELECT * FROM {frame}" for frame in (first, *others)))

    def each(self, template: str = EACH_COLUMN, **selection: Any) -> "Frame":
        """Computes `template` in place of each column that `each_column` selects, and keeps the others."""
        return self.select([each_column(template, keeps_others=True, **selection)])


def each_column(
    template: str = EACH_COLUMN,
    *,
    excluding: Sequence[str] = (),
    pattern: str = "",
    types: Sequence[str] = (),
    renaming: Sequence[Sequence[str]] = (),
    keeps_others: bool = False,
    of: Frame | None = None,
) -> str:
    """A select item that gives `template` for each column whose name and type fit.

    `pattern` is a regular expression to search for. `types` are the binder's: number, text, time, boolean.
    `renaming` lists steps: `["lower"]`, `["upper"]`, `["strip"]`, `["replace", a, b]`, `["affix", a, b]`.
    With `of`, only the names that this other frame has count.
    """
    options = {"pattern": pattern, "types": types, "renaming": renaming, "keeps_others": keeps_others}
    settings = fragments.string(json.dumps(options | {"of_another": of is not None}))
    return f"__each({', '.join([settings, template, *([str(of)] if of else []), *excluding])})"


def suffixed(left: str, right: str, merged: Sequence[str] = (), *, drops: Sequence[str] = ()) -> str:
    """The columns of a join's two sides, with a suffix on each name that both have.

    `merged` are the USING columns, which appear once and in the left side's place. `drops` are columns of
    the right side to leave out.
    """
    arguments = [fragments.string(left), fragments.string(right), str(len(merged)), *merged, *drops]
    return f"__suffixed({', '.join(arguments)})"


def _pairs(columns: Mapping[str, str]) -> str:
    return ", ".join(f"{name}, {value}" for name, value in columns.items())


def _required(columns: Sequence[str], must_exist: bool) -> list[str]:
    return [f"__require({', '.join(columns)})"] if must_exist and columns else []
