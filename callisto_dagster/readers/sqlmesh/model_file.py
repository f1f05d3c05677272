"""The statements of a `.sql` file in a project: MODEL, AUDIT and METRIC blocks, and the SQL around them."""

from dataclasses import dataclass, field
from functools import lru_cache

from callisto_dagster.model.code import Variant
from callisto_dagster.readers.sqlmesh.tokens import SqlMeshError, Tokens, joined, split, tokenize

Properties = dict[str, Tokens]

_QUERY_STARTS = ("select", "with", "from", "values", "@with", "@union", "@deduplicate", "@date_spine")
_MARKERS = ("on_virtual_update_begin", "on_virtual_update_end")


@dataclass
class SqlMeshBlock:
    """A MODEL, an AUDIT or a METRIC, with the statements that follow it."""

    kind: str
    line: int
    properties: Properties
    statements: list[Tokens] = field(default_factory=list)

    @property
    def query_at(self) -> int | None:
        """The place of its query among the statements."""
        found = [at for at, one in enumerate(self.statements) if _is_query(one)]
        if len(found) > 1:
            line = self.statements[found[1]][0].line
            raise SqlMeshError("it has a second query", line, "Keep one.", is_refused=True)
        macros = [
            at for at, one in enumerate(self.statements) if one[0].text[0] == "@" and one[0].word != "@def"
        ]
        return next(iter(found or macros[-1:]), None)


def _is_query(statement: Tokens) -> bool:
    first = statement[0]
    return first.word in _QUERY_STARTS or first.text == "(" or first.text.lower().startswith("jinja_query")


@lru_cache(maxsize=4096)
def blocks_in(text: str, dialect: str) -> list[SqlMeshBlock]:
    """The result is shared between callers: do not edit it."""
    blocks: list[SqlMeshBlock] = []
    for statement in split(tokenize(Variant("full", text), dialect), ";"):
        first, *rest = statement
        if first.word in ("model", "audit", "metric") and rest and rest[0].inner is not None:
            if rest[1:]:
                raise SqlMeshError(
                    f"its {first.text} has no `;` after it", first.line, "Add one.", is_refused=True
                )
            blocks.append(SqlMeshBlock(first.word, first.line, properties_in(rest[0].inner)))
        elif not blocks:
            raise SqlMeshError("it does not start with MODEL or AUDIT", first.line, "Add one.")
        elif first.word not in _MARKERS:
            # An audit inside a model's file has one query, after which the model's statements go on.
            is_model_again = blocks[0].kind == "model" and blocks[-1].statements
            blocks[0 if is_model_again else -1].statements.append(statement)
    return blocks


def properties_in(tokens: Tokens) -> Properties:
    """Reads `name value, name value`. A macro that gives a whole property is kept under its own name."""
    found: Properties = {}
    last = ""
    for name, *value in split(tokens):
        # The assignments of `when_matched` may stand without brackets, with commas between them.
        if last == "when_matched" and value and value[0].text in (".", "="):
            found[last] = joined([found[last], [name, *value]])
        else:
            last = name.text.lower()
            found[last] = [name, *value] if last.startswith("@") else value
    return found
