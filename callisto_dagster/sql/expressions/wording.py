"""SQL as it may be shown: no literals, no comments, no table aliases, and not too long."""

import re
from collections.abc import Callable

from sqlglot import exp
from sqlglot.errors import ErrorLevel

from callisto_dagster.model import fetched
from callisto_dagster.sql.dialects import grammar_of

_MAX_LENGTH = 400
_LONG_LIST = re.compile(r"\?(?:, \?){8,}")
# The name of a function of pandas or polars, and that of a step of a frame, which no user has written.
_LIBRARY_FUNCTION = re.compile(r'["`\[](\w+\.\w+)["`\]](?=\()')
_STEP = re.compile(r" FROM __(?:python|frame|step)\d+")
_LITERALS = (
    exp.Literal, exp.National, exp.RawString, exp.ByteString, exp.HexString, exp.BitString,
    exp.UnicodeString, exp.Heredoc,
)  # fmt: skip

Qualifier = Callable[[exp.Column], str | None]


def _is_secret(node: exp.Expr) -> bool:
    """A literal that holds data, unlike a type's size, a date part or a field's name."""
    if not isinstance(node, _LITERALS):
        return False
    if isinstance(node.parent, exp.DataTypeParam | exp.Parameter) or node.arg_key == "unit":
        return False
    return not (isinstance(node.parent, exp.PropertyEQ) and node.arg_key == "this")


class SqlWording:
    def __init__(self, dialect: str) -> None:
        self._dialect = dialect
        self._known: dict[int, tuple[exp.Expr, str]] = {}

    def of(self, node: exp.Expr) -> str:
        if id(node) not in self._known:
            self._known[id(node)] = (node, self.both(node)[0])
        return self._known[id(node)][1]

    def both(self, node: exp.Expr, qualifier: Qualifier | None = None) -> tuple[str, str]:
        """The text to show, and the text with its literals, which is only for hashing."""
        holder = exp.Paren(this=node.copy())
        secrets = []
        for original, copy in list(zip(node.walk(), holder.this.walk(), strict=True)):
            if isinstance(copy, exp.Column) and isinstance(original, exp.Column):
                _requalify(copy, qualifier(original) if qualifier else None)
            elif isinstance(copy, exp.Table | exp.Subquery):
                copy.set("alias", None)
            elif isinstance(copy, exp.Identifier) and not copy.quoted:
                copy.set("this", copy.name.lower())
            elif isinstance(copy, exp.Placeholder) and copy.name.startswith("_"):  # one that we have named
                secrets.append(copy.name)
                copy.set("this", None)
            elif _is_secret(copy):
                secrets.append(repr(copy.this))
                copy.args["this"] = "?"
                if isinstance(copy, exp.Literal):
                    copy.args["is_string"] = True
        text = self._sql(holder.this)
        short = _LONG_LIST.sub("?, ?, ...", fetched.shown(text))
        short = _LIBRARY_FUNCTION.sub(lambda found: found[1].lower(), _STEP.sub("", short))
        shown = short if len(short) <= _MAX_LENGTH else short[: _MAX_LENGTH - 3] + "..."
        return shown, " ".join([text, *secrets])

    def _sql(self, node: exp.Expr) -> str:
        try:
            text = grammar_of(self._dialect).generate(
                node, copy=False, comments=False, unsupported_level=ErrorLevel.IGNORE
            )
        except Exception:  # Some of sqlglot's writers compute with the literals that we have blanked.
            return f"{node.key.upper()}(...)"
        return text.replace("'?'", "?")


def _requalify(column: exp.Column, table: str | None) -> None:
    column.set("catalog", None)
    column.set("db", None)
    column.set("table", exp.Identifier(this=table, quoted=False) if table else None)
