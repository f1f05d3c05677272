"""Works out JavaScript that depends only on constants. tree-sitter parses it; no engine runs it.

    interpreter = Interpreter()                          # subclass it to decide conditions on unknown values
    scope = interpreter.scope({"say": print, "day": Unknown("day")}, file="a.js")
    interpreter.run(text, scope)                         # statements; gives what a top-level `return` gives
    interpreter.evaluate("`x${day}`", scope)             # one expression

Strings, numbers, booleans, arrays and objects are Python's own, and null is None. A Python callable is a
function. The code can reach nothing but the names that its scope is given.
"""
