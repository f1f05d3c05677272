"""The evaluator of constant JavaScript. Each expected text is what the language's standard gives."""

# ruff: noqa: E501
import pytest

from callisto_dagster.sql.javascript import expressions
from callisto_dagster.sql.javascript.interpreter import Interpreter
from callisto_dagster.sql.javascript.values import JavaScriptError, Setting, Unknown, to_string


def run(text, **names):
    interpreter = Interpreter()
    return to_string(interpreter.run(text, interpreter.scope(names)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("return `a${1 + 1}\\`b` + 'c' + 3 / 2", "a2`bc1.5"),
        (
            "const {a, b: c = 2, ...r} = {a: 1, z: 3}, [x, , y] = [4, 5, 6]; return [a, c, r.z, x, y]",
            "1,2,3,4,6",
        ),
        ("return f(1); function f(a, b = 2, ...c) { return a + b + c.length }", "3"),
        (
            "let s = ''; for (const k in {b: 1, 2: 1}) s += k; for (var i = 0; i < 2; i++) s += i; return s + i",
            "2b012",
        ),
        (
            "const fs = []; for (let i = 0; i < 2; i++) fs.push(() => i); return fs.map(f => f()).join('|')",
            "0|1",
        ),
        ("return Object.entries({a: 1, b: 0}).filter(([, v]) => v).map(([k]) => k.toUpperCase())", "A"),
        ("return 'a-b-c'.replace('-', '_') + 'a-b-c'.replace(/-(\\w)/g, '$1$1')", "a_b-cabbcc"),
        ("switch (2) { case 1: return 'a'; case 2: case 3: break; default: return 'b' } return 'c'", "c"),
        (
            "const o = {n: 1, f() { return this.n }}; return [o.f(), o.x?.y.z, o.x ?? 7, '1' == 1, '1' === 1]",
            "1,,7,true,false",
        ),
        ("try { missing() } catch (e) { return 'caught' }", "caught"),
        (
            "return [...new Set([2, 1, 2])].sort().reduce((a, b) => a + '' + b, '') + Array.from({length: 2}, (_, i) => i)",
            "120,1",
        ),
        ("let n = 0; while (true) { if (++n > 2) break }; do { n-- } while (false); return n", "2"),
    ],
)
def test_values(text, expected):
    assert run(text) == expected


def test_an_unknown_value_shows_how_it_was_made():
    assert run("return `x${day.trim()}`", day=Unknown("day")) == "x\ue000day.trim()\ue001"


def test_a_setting_learns_the_values_that_matter():
    noted = []
    assert run("return env === 'prod' ? 1 : {a: 2, b: 3}[env]", env=Setting("env", "a", noted.extend)) == "2"
    assert noted == ["prod", "a", "b"]


@pytest.mark.parametrize(
    ("text", "reason", "is_thrown"),
    [
        ("\nreturn missing", "not defined", True),
        ("\nreturn {}.f()", "not a function", True),
        ("\nconst = 1", "not valid", True),
        ("\nif (new Date() > 1) {}", "only running it", False),
        ("\nwhile (true) {}", "steps", False),
        ("\nfunction f() { f() } f()", "too deeply", False),
        ("\nlet s = 'a'.repeat(6000000); s += s", "longer than", False),
        ("\n'aaaa'.replace(/(a+)+b/, '')", "too long", False),
    ],
)
def test_what_is_refused(monkeypatch, text, reason, is_thrown):
    monkeypatch.setattr(expressions, "MAX_STEPS", 20_000)
    with pytest.raises(JavaScriptError, match=reason) as caught:
        run(text)
    assert (caught.value.line, caught.value.is_thrown) == (2, is_thrown)
