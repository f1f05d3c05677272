"""The sandbox walks a template's tree. That must give what Jinja gives by compiling it."""

import random
import re

import pytest
from jinja2 import Undefined

from callisto_dagster.readers.sandbox.branches import Branches
from callisto_dagster.readers.sandbox.environment import Environment
from callisto_dagster.readers.sandbox.interpreter.parsing import parse
from callisto_dagster.readers.sandbox.interpreter.tokens import tokens_of
from callisto_dagster.readers.sandbox.messages import RenderResult
from callisto_dagster.readers.sandbox.templates import TemplateInterpreter

ENVIRONMENT = Environment(
    Undefined,
    {
        "part": "[{{ a }} {{ b }}]",
        "macros": "{% macro twice(x) %}{{ x }}{{ x }}{{ a }}{% endmacro %}{% set n = 3 %}",
        "page": "<{% block one %}1{{ a }}{% endblock %}|{% block two %}2{% endblock %}>",
    },
)
TEMPLATES = [
    "a {#- b -#} c {# d #}\n {%- if true -%}\n e \n{%+ endif +%} {{- 1.5 -}} \n",
    "{% raw %}{{ a }}{% endraw %}\r\n{{ 1e2 }} {{ 0x1f }} {{ 1_000 }} {{ rows.0.1 }} {{ 'é\\n' \"b\" }}",
    "{{ {'a': {'b': '}}'}} }} {{ 2 ** 3 // 2 % 3 }} {{ -a | length }}",
    "{{ 1 < 2 < 2 }} {{ not a in rows }} {{ a not in rows }} {{ a[::-1] }} {{ (1,) }} {{ 1 if nope }}",
    "{% for x, y in rows if x > 1 %}{{ loop.index }}/{{ loop.length }}{{ y }}{% else %}none{% endfor %}",
    "{% for x in rows recursive %}{{ loop.depth }}{{ loop(x) if x is iterable else x }}{% endfor %}",
    "{% for x in rows %}{% break %}{% else %}else{% endfor %}",
    "{% for x, y, z in rows %}{% endfor %}",
    "{% set x, y = 1 %}",
    "{% set x, y = 'abc' %}",
    "{% set n = namespace(i=0) %}{% for x in rows %}{% set n.i = n.i + 1 %}{% endfor %}{{ n.i }}",
    "{% set a.b = 1 %}",
    "{% set x | upper | trim %} a {% endset %}{{ x }}{% filter replace(a, 'b') %}{{ a }}{% endfilter %}",
    "{% set a %}<{{ a }}>{% endset %}{{ a }}",
    "{% macro m(x, y=x, z=a) %}{{ y }}{{ z }}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, 3, 4, k=5) }}",
    "{% macro m(x=y, y=1) %}{{ x }}{% endmacro %}{{ m() }}{{ m(*[1], **{'y': 2}) }}{{ m(1, 2, 3) }}",
    "{% macro m(x) %}{{ x.y }}{% endmacro %}{{ m() }}",
    "{% macro m() %}({{ caller(1) }}){% endmacro %}{% call(x) m() %}{{ x }}{{ a }}{% endcall %}",
    "{% macro m(caller=none) %}{{ caller() if caller }}{% endmacro %}{{ m() }}{% call m() %}x{% endcall %}",
    "{% macro m(caller) %}{{ caller() }}{% endmacro %}",
    "{% with a = 1, b = a %}{{ a }}{{ b }}{% endwith %}{{ a }}{% print a, 1 %}{% do rows.pop() %}{{ rows }}",
    "{{ rows | map('first') | select('odd') | join(d=',') }} {{ 4 is divisibleby 2 }} {{ a is not none }}",
    "{% for x in [] %}{{ x | nope }}{% endfor %}",
    "{% if false %}{{ a | nope }}{{ a is nope }}{% endif %}",
    "{% if true %}{{ a | nope }}{% endif %}",
    "{% if false %}{{ dict(a=1, a=2) }}{% endif %}",
    "{% if false %}{% break %}{% endif %}",
    "{% for loop in rows %}{% endfor %}",
    "{{ a.__class__ }}",
    "{{ '{0.__class__}'.format(a) }}",
    "{{ (a }}",
    "{{ a) }}",
    "{{ a ? }}",
    "{# a",
    "{%s}",
    "{% if a %}",
    "{% autoescape true %}<{{ a ~ '<' ~ '<' | safe }}{% set x %}<{% endset %}{{ x }}{% endautoescape %}",
    "{% set b = 1 %}{% include 'part' %}{% include 'part' without context %}{% include 'x' ignore missing %}",
    "{% for b in rows %}{% include ['x', 'part'] %}{% endfor %}",
    "{% import 'macros' as m %}{% from 'macros' import twice as t, n with context %}{{ m.twice(n) ~ t(1) }}",
    "{% from 'macros' import nope %}{{ nope() }}",
    "x{% extends 'page' %}y{% set a = 'own' %}{% block two %}{{ super() }}{{ a }}{% endblock %}",
    "{% for b in a %}{% block x scoped %}{{ b }}{% endblock %}{% block y %}{{ b }}{% endblock %}{% endfor %}",
    "{% block x %}1{% endblock %}{{ self.x() }}",
    "{% block x %}{% endblock %}{% block x %}{% endblock %}",
]


def outcome(render):
    try:
        return render({**ENVIRONMENT.globals, "a": "A", "rows": [[1, 2], [3, 4]]})
    except Exception as error:
        return type(error), re.sub(r"\(<template>.*", "", getattr(error, "message", None) or str(error))


def walked(text):
    interpreter = lambda names: TemplateInterpreter(ENVIRONMENT, names, Branches({}, RenderResult()))  # noqa: E731
    return outcome(lambda names: interpreter(names).render(parse(ENVIRONMENT, text)))


def compiled(text):
    return outcome(lambda names: ENVIRONMENT.from_string(text).render(names))


@pytest.mark.parametrize("text", TEMPLATES)
def test_a_template_gives_the_same_text_or_error(text):
    assert walked(text) == compiled(text)


def random_body(chance, depth):
    name, other = chance.choice("abc"), chance.choice("abc")
    value = chance.choice([other, f"{other} ~ {depth}", f"{other} or 'x'", f"(1 if {other} else {name})"])
    simple = [f"{{{{ {value} }}}}", f"{{% set {name} = {value} %}}", f" {{{{- {name} }}}}\n"]
    blocks = [
        "{% if VALUE %}BODY{% endif %}",
        "{% if VALUE %}BODY{% elif NAME %}BODY{% else %}BODY{% endif %}",
        "{% for NAME in [1, VALUE] if NAME %}BODY{% else %}BODY{% endfor %}",
        "{% set NAME %}BODY{% endset %}",
        "{% with NAME = VALUE %}BODY{% endwith %}",
        "{% macro m(NAME=1) %}BODY{% endmacro %}{{ m() }}",
    ]
    chosen = chance.choice(simple * 2 + blocks * (depth > 0)).replace("VALUE", value).replace("NAME", name)
    text = re.sub("BODY", lambda _: random_body(chance, depth - 1), chosen)
    return text + (random_body(chance, depth) if chance.random() < 0.55 else "")


def test_variables_have_the_same_scopes():
    for seed in range(200):
        text = random_body(random.Random(seed), 2)
        assert walked(text) == compiled(text), text


def test_the_tokens_are_those_of_jinjas_lexer():
    pieces = ["{{", "}}", "{%", "%}", "{#", "#}", "raw", *"-+{}()10.5ea'\"\\*/=é \n"]
    chance, compared = random.Random(0), 0
    for _ in range(5000):
        opening, closing = chance.choice([("{{", "}}"), ("{%", "%}"), ("{#", "#}")])
        before, inside, after = ("".join(chance.choices(pieces, k=chance.randrange(4))) for _ in range(3))
        text = before + opening + inside + closing + after
        try:
            ours = tokens_of(text)
            parse(ENVIRONMENT, text)
        except Exception:
            continue
        compared += 1
        theirs = ENVIRONMENT.lexer.tokenize(text)
        assert list(map(meaning, ours)) == list(map(meaning, theirs)), text
    assert compared > 1000


def meaning(token):
    return token[:2] if token.type.endswith(("_begin", "_end")) else token


def test_each_line_of_the_text_has_its_line_of_the_template():
    text = "select\n{% for x in [1, 2] %}\n  {{ 'a,\\nb' }} c\n{% endfor %}\nfrom t"
    text += "{% filter upper %}\nwhere\nx{% endfilter %}"
    reply = RenderResult()
    TemplateInterpreter(ENVIRONMENT, {}, Branches({}, reply)).render_into(reply, parse(ENVIRONMENT, text))
    lines = zip(reply.text.split("\n"), reply.lines, strict=True)
    assert [line for written, line in lines if written.strip()] == [1, 3, 3, 3, 3, 5, 6, 7]
