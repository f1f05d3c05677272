"""Writes a syntax tree as SQL, with the caller's own text for each column and each literal.

sqlglot's generator may change the tree, so it needs a deep copy, and that takes longer than parsing and
binding together. The nodes that every dialect spells alike are written here, and the rest go to sqlglot.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from sqlglot import exp
from sqlglot.errors import ErrorLevel

from callisto_dagster.sql.dialects import grammar_of

Arguments = dict[str, Any]

_LITERALS = (
    exp.Literal, exp.National, exp.RawString, exp.ByteString, exp.HexString, exp.BitString,
    exp.UnicodeString, exp.Heredoc,
)  # fmt: skip
_OPERATORS: dict[type, str] = {
    exp.EQ: " = ", exp.NEQ: " <> ", exp.GT: " > ", exp.GTE: " >= ", exp.LT: " < ", exp.LTE: " <= ",
    exp.And: " AND ", exp.Or: " OR ", exp.Add: " + ", exp.Sub: " - ", exp.Mul: " * ", exp.Div: " / ",
}  # fmt: skip
_FUNCTIONS: dict[type, str] = {
    exp.Sum: "SUM", exp.Avg: "AVG", exp.Min: "MIN", exp.Max: "MAX", exp.Count: "COUNT", exp.Abs: "ABS",
    exp.Upper: "UPPER", exp.Lower: "LOWER", exp.Coalesce: "COALESCE", exp.Grouping: "GROUPING",
    exp.Rank: "RANK", exp.RowNumber: "ROW_NUMBER", exp.Exists: "EXISTS",
}  # fmt: skip
_CALLS = (
    exp.Substring, exp.Round, exp.Nullif, exp.Sqrt, exp.Left, exp.Right, exp.Replace, exp.Stddev,
    exp.StddevPop, exp.StddevSamp, exp.DenseRank, exp.Lag, exp.Lead,
)  # fmt: skip
_AROUND: dict[type, tuple[str, str]] = {
    exp.Paren: ("(", ")"), exp.Subquery: ("(", ")"), exp.Not: ("NOT ", ""), exp.Where: (" WHERE ", ""),
    exp.From: (" FROM ", ""), exp.Join: (", ", ""),
}  # fmt: skip


def _is_data(node: exp.Expr) -> bool:
    """A literal that holds data, unlike a type's size, a date part or a field's name."""
    if not isinstance(node, _LITERALS):
        return False
    if isinstance(node.parent, exp.DataTypeParam | exp.Parameter) or node.arg_key == "unit":
        return False
    return not (isinstance(node.parent, exp.PropertyEQ) and node.arg_key == "this")


def _has_only(args: Arguments, *keys: str) -> bool:
    for key, value in args.items():  # noqa: SIM110  (a loop takes half as long as `any`)
        if value and key not in keys:
            return False
    return True


@cache
def _puts_nulls_first(dialect: str, is_descending: bool) -> bool:
    ordering = grammar_of(dialect).NULL_ORDERING
    return ordering != "nulls_are_last" and (ordering == "nulls_are_small") != is_descending


class SqlWriter:
    """Leaves out comments and table aliases, and writes unquoted names in lower case."""

    def __init__(
        self,
        dialect: str,
        qualifier: Callable[[exp.Column], str | None] | None = None,
        is_shown: Callable[[exp.Expr], bool] | None = None,
    ) -> None:
        """`qualifier` gives the table's name that is to stand before a column; `is_shown` picks literals."""
        self._dialect, self._qualifier, self._is_shown = dialect, qualifier, is_shown
        self.literals: list[str] = []
        """The literals that have been written as `?`."""

    def write(self, node: exp.Expr) -> str:
        cls, args = type(node), node.args
        if type(node) is exp.Column:
            this = args["this"]
            name = this.args if type(this) is exp.Identifier else None
            if name and not (name.get("quoted") or args.get("join_mark")):
                column: str = name["this"].lower()
                table = self._qualifier and self._qualifier(node)
                return f"{table}.{column}" if table else column
        elif cls is exp.Literal:
            if self._is_shown and self._is_shown(node):
                return "'" + node.name.replace("'", "''") + "'" if node.is_string else node.name
            self.literals.append(repr(args["this"]))
            return "?"
        elif cls in _OPERATORS:
            return self._operators(node)
        elif (rule := _RULES.get(cls)) and (text := rule(self, node, args)) is not None:
            return text
        return self._generated(node)

    def _listed(self, nodes: Iterable[exp.Expr]) -> str:
        return ", ".join([self.write(node) for node in nodes])

    def _operators(self, node: exp.Expr) -> str:
        """Loops down the left operand, since generated SQL chains thousands of operators."""
        steps = []
        while type(node) in _OPERATORS:
            steps.append(node)
            node = node.args["this"]
        parts = [self.write(node)]
        for step in reversed(steps):
            parts += (_OPERATORS[type(step)], self.write(step.args["expression"]))
        return "".join(parts)

    def _function(self, node: exp.Expr, args: Arguments) -> str | None:
        if not _has_only(args, "this", "expressions", "big_int"):
            return None
        first = [args["this"]] if args.get("this") else []
        return f"{_FUNCTIONS[type(node)]}({self._listed([*first, *(args.get('expressions') or ())])})"

    def _call(self, node: exp.Expr, args: Arguments) -> str | None:
        """A function that takes values, if this dialect writes it as a name and a list of them."""
        given = {key: args[key] for key in node.arg_types if args.get(key)}
        if not all(isinstance(value, exp.Expr) for value in given.values()):
            return None
        name = _call_name(self._dialect, type(node).__name__, tuple(given))
        return name and f"{name}({self._listed(given.values())})"

    def _around(self, node: exp.Expr, args: Arguments) -> str | None:
        if not _has_only(args, "this", "alias"):
            return None
        before, after = _AROUND[type(node)]
        return before + self.write(args["this"]) + after

    def _between(self, _: exp.Expr, args: Arguments) -> str | None:
        if args.get("symmetric") is not None:
            return None
        return f"{self.write(args['this'])} BETWEEN {self.write(args['low'])} AND {self.write(args['high'])}"

    def _in(self, _: exp.Expr, args: Arguments) -> str | None:
        if not _has_only(args, "this", "expressions", "query"):
            return None
        value, query = self.write(args["this"]), args.get("query")
        return f"{value} IN {self.write(query)}" if query else f"{value} IN ({self._listed(_items(args))})"

    def _is(self, _: exp.Expr, args: Arguments) -> str | None:
        is_plain = type(args["expression"]) is exp.Null and not args.get("negate")
        return f"{self.write(args['this'])} IS NULL" if is_plain else None

    def _negative(self, _: exp.Expr, args: Arguments) -> str | None:
        return f"-{self.write(args['this'])}" if type(args["this"]) is exp.Literal else None

    def _case(self, _: exp.Expr, args: Arguments) -> str:
        parts = ["CASE", *([self.write(args["this"])] if args.get("this") else ())]
        for branch in args["ifs"]:
            parts += ("WHEN", self.write(branch.args["this"]), "THEN", self.write(branch.args["true"]))
        parts += ("ELSE", self.write(args["default"])) if args.get("default") else ()
        return " ".join([*parts, "END"])

    def _cast(self, _: exp.Expr, args: Arguments) -> str | None:
        kind = args["to"].args
        sizes = [size.name for size in _items(kind) if type(size.args.get("this")) is exp.Literal]
        is_plain = _has_only(kind, "this", "expressions") and len(sizes) == len(_items(kind))
        if not (is_plain and _has_only(args, "this", "to") and type(kind["this"]) is exp.DType):
            return None
        return f"CAST({self.write(args['this'])} AS {_type_name(self._dialect, kind['this'], *sizes)})"

    def _interval(self, _: exp.Expr, args: Arguments) -> str | None:
        is_plain = type(args.get("this")) is exp.Literal and type(args.get("unit")) is exp.Var
        return f"INTERVAL {self.write(args['this'])} {args['unit'].name}" if is_plain else None

    def _ordered(self, _: exp.Expr, args: Arguments) -> str | None:
        is_descending = args.get("desc")
        is_usual = bool(args.get("nulls_first")) == _puts_nulls_first(self._dialect, bool(is_descending))
        if not is_usual or args.get("with_fill"):
            return None
        return self.write(args["this"]) + {True: " DESC", False: " ASC", None: ""}[is_descending]

    def _window(self, _: exp.Expr, args: Arguments) -> str | None:
        if args.get("over") != "OVER" or not _has_only(args, "this", "partition_by", "order", "over"):
            return None
        function, keys, order = self.write(args["this"]), args.get("partition_by"), args.get("order")
        parts = [f"PARTITION BY {self._listed(keys)}"] if keys else []
        parts += [f"ORDER BY {self._listed(order.expressions)}"] if order else []
        return f"{function} OVER ({' '.join(parts)})"

    def _distinct(self, _: exp.Expr, args: Arguments) -> str | None:
        return None if args.get("on") else f"DISTINCT {self._listed(_items(args))}".rstrip()

    def _select(self, _: exp.Expr, args: Arguments) -> str | None:
        joins = args.get("joins") or ()
        is_plain = _has_only(args, "distinct", "expressions", "from_", "joins", "where")
        if not (is_plain and all(_has_only(join.args, "this") for join in joins)):
            return None
        opening = f"SELECT {self.write(args['distinct'])} " if args.get("distinct") else "SELECT "
        clauses = filter(None, (args.get("from_"), *joins, args.get("where")))
        return opening + self._listed(_items(args)) + "".join(map(self.write, clauses))

    def _table(self, _: exp.Expr, args: Arguments) -> str | None:
        name = args.get("this")
        is_plain = type(name) is exp.Identifier and not name.quoted and _has_only(args, "this", "alias")
        return str(args["this"].name.lower()) if is_plain else None

    def _generated(self, node: exp.Expr) -> str:
        holder = exp.Paren(this=node.copy())
        for original, copy in list(zip(node.dfs(), holder.this.dfs(), strict=True)):
            if isinstance(copy, exp.Column) and isinstance(original, exp.Column):
                _requalify(copy, self._qualifier(original) if self._qualifier else None)
            elif isinstance(copy, exp.Table | exp.Subquery):
                copy.set("alias", None)
            elif isinstance(copy, exp.Identifier) and not copy.quoted:
                copy.set("this", copy.name.lower())
            elif isinstance(copy, exp.Placeholder) and copy.name.startswith("_"):  # one that we have named
                self.literals.append(copy.name)
                copy.set("this", None)
            elif _is_data(copy) and not (self._is_shown and self._is_shown(original)):
                self.literals.append(repr(copy.this))
                copy.args["this"] = "?"
                if isinstance(copy, exp.Literal):
                    copy.args["is_string"] = True
        try:
            text = grammar_of(self._dialect).generate(
                holder.this, copy=False, comments=False, unsupported_level=ErrorLevel.IGNORE
            )
        except Exception:  # Some of sqlglot's writers compute with the literals that we have blanked.
            return f"{node.key.upper()}(...)"
        return text.replace("'?'", "?")


def _items(args: Arguments) -> list[exp.Expr]:
    return args.get("expressions") or []


@cache
def _type_name(dialect: str, kind: exp.DType, *sizes: str) -> str:
    parameters = [exp.DataTypeParam(this=exp.Literal.number(size)) for size in sizes]
    return grammar_of(dialect).generate(exp.DataType(this=kind, expressions=parameters))


@cache
def _call_name(dialect: str, function: str, keys: tuple[str, ...]) -> str | None:
    """Asks sqlglot once how it writes a call with these arguments."""
    text = grammar_of(dialect).generate(getattr(exp, function)(**{key: exp.Var(this=key) for key in keys}))
    name = text.removesuffix(f"({', '.join(keys)})")
    return name if name.isidentifier() else None


def _requalify(column: exp.Column, table: str | None) -> None:
    column.set("catalog", None)
    column.set("db", None)
    column.set("table", exp.Identifier(this=table, quoted=False) if table else None)


_RULES: dict[type, Callable[[SqlWriter, exp.Expr, Arguments], str | None]] = {
    **dict.fromkeys(_FUNCTIONS, SqlWriter._function),
    **dict.fromkeys(_CALLS, SqlWriter._call),
    **dict.fromkeys(_AROUND, SqlWriter._around),
    exp.Between: SqlWriter._between,
    exp.In: SqlWriter._in,
    exp.Is: SqlWriter._is,
    exp.Neg: SqlWriter._negative,
    exp.Case: SqlWriter._case,
    exp.Cast: SqlWriter._cast,
    exp.Interval: SqlWriter._interval,
    exp.Ordered: SqlWriter._ordered,
    exp.Window: SqlWriter._window,
    exp.Distinct: SqlWriter._distinct,
    exp.Select: SqlWriter._select,
    exp.Table: SqlWriter._table,
    exp.Null: lambda writer, node, args: "NULL",
    exp.Star: lambda writer, node, args: None if any(args.values()) else "*",
}
