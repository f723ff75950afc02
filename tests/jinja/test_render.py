"""`weir render`: publishers' templates, and templates that are damaged or absurd."""

import json

import pytest
from jinja_reference import EPOCH, variables_of


@pytest.fixture
def render(weir, tmp_path):
    def call(source, variables=None, **options):
        (tmp_path / "t.jinja").write_text(source)
        stdin = json.dumps(variables or {}).encode()
        return weir("render", tmp_path / "t.jinja", "-", stdin=stdin, **options)

    return call


@pytest.mark.plain
def test_publishers_templates(weir, shared):
    folder = shared("conformance/templates")
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()]
    assert len(cases) >= 198
    for case in cases:
        done = weir(
            "render",
            folder / f"{case['template']}.jinja",
            "-",
            stdin=json.dumps(variables_of(case["request"])).encode(),
            env=EPOCH,
            status=int("raises" in case),
        )
        assert done.stdout.decode() == case.get("text", ""), (case["template"], case["name"])
        assert case.get("raises") != "template" or case["message"] in done.stderr


def test_clock_is_utc(render):
    done = render("{{ strftime_now('%a %F %T') }}", env=EPOCH | {"TZ": "AAA-13"})
    assert done.stdout == b"Sat 2026-03-07 09:05:01"


def test_variables_must_be_an_object(render):
    assert "JSON object" in render("x", [1], status=1).stderr


LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}BODY{% endfor %}{% endfor %}"
DOUBLES = "{% set n = namespace(v=START) %}{% for a in range(99) %}{% set n.v = NEXT %}{% endfor %}"
BAD = {
    "\n{% if x %}": "line 2: expected endif, but the template ends",
    "{% if x %}{% endfor %}": "expected endif, not 'endfor'",
    "{{ 'x }}": "a string does not end",
    "{# x": "a comment does not end",
    "{% raw %}": "no 'endraw'",
    "{{ 1 + }}": "expected a value",
    "{% include 'x' %}": "a statement that weir knows, not 'include'",
    "{% break %}": "not 'break'",
    "\n\n{{ x.y }}": "line 3: 'x' is undefined",
    "{{ 1 | from_json }}": "no filter or test 'from_json'",
    "{{ [].append(1) }}": "'append' is undefined",
    "{{ raise_exception('No ' ~ 1) }}": "No 1",
    "{{" + "(" * 9999: "nested over 100 deep",
    "{{" + "-" * 9999: "nested over 100 deep",
    "{% if 1 %}" * 9999: "nested over 100 deep",
    "{{ x" + "|trim" * 9999 + "}}": "nested over 1000 deep",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}": "nested over 1000 deep",
    "{% set n = namespace() %}{% set n.n = n %}{{ n }}": "nested over 1000 deep",
    "x" * (2**20 + 1): "limit of 1 MiB",
    "{{[" + "1," * 400_000 + "]}}": "16 MiB to parse",
    "{{ range(10 ** 9) }}": "more than 100000 items",
    "{{ 9 ** 9 ** 9 }}": "64 bits",
    "{{ ('x' * 999) * 10 ** 12 }}": "writes more than",
    "{{ [1] * 10 ** 9 }}": "of memory",
    LOOPS.replace("BODY", ""): "steps",
    LOOPS.replace("BODY", "text " * 99): "writes more than",
    DOUBLES.replace("START", "'x'").replace("NEXT", "n.v + n.v"): "of memory",
    DOUBLES.replace("START", "1").replace("NEXT", "[n.v, n.v]") + "{{ n.v == n.v }}": "steps",
}


@pytest.mark.parametrize("source", BAD, ids=range(len(BAD)))
def test_bad_template(render, source):
    done = render(source, status=1)
    assert BAD[source] in done.stderr
    assert not done.stdout


def test_gathering_is_linear(render):
    """If each `+` copied its left side, this would need gigabytes."""
    source = (
        "{% set n = namespace(text='', list=[]) %}{% for m in messages %}"
        "{% set n.text = n.text + '<' + m + '>' %}{% set n.list = n.list + [m] %}{% endfor %}"
        "{{ n.text | length }} {{ n.list | length }}"
    )
    assert render(source, {"messages": ["x" * 8] * 30_000}).stdout == b"300000 30000"


def test_a_pass_frees_what_it_made(render):
    source = "{% for i in range(1500) %}{% set all = range(3000) | list %}{% endfor %}done"
    assert render(source).stdout == b"done"
