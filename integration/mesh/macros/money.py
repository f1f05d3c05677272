from sqlglot import exp
from sqlmesh import SQL, macro
from sqlmesh.core.macros import MacroEvaluator


@macro()
def euros(evaluator: MacroEvaluator, cents: SQL, digits: int = 2) -> str:
    return f"ROUND({cents} / 100, {digits})"


@macro()
def shouted(evaluator: MacroEvaluator, column: exp.Column) -> exp.Alias:
    return exp.func("CONCAT", exp.Upper(this=column), exp.Literal.string("!")).as_(f"{column.name}_loud")
