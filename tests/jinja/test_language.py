"""The language, against Python's Jinja: both give the same text, or both fail.

JINJA_ROUNDS=100 makes the random tests that many times longer."""

import ctypes as c
import json
import os
import random
import sys
import unicodedata
from pathlib import Path

import jinja_reference
import pytest

pytestmark = [pytest.mark.plain, pytest.mark.filterwarnings("ignore")]  # Python's, on odd code
ROUNDS = int(os.environ.get("JINJA_ROUNDS", "1"))

VARIABLES = {
    "s": '\u3000 It\'s <b>"Éa"</b>,\tßo\n\n水 x-y\u00a0',
    "w": "a,b,,C",
    "n": None,
    "i": 7,
    "f": 1e-05,
    "big": 10**30,
    "l": [3, 1.0, 2, True],
    "words": ["b", "A", "a", "C"],
    "d": {"b": 1, "A": [None, {"k": "\x00\x7f\u200b🌊"}], "items": "x", "": {}},
    "many": {f"k{i}": i for i in range(20)},
    "ms": [{"role": r, "n": n} for n, r in enumerate(["user", "tool", "User", "tool"])]
    + [{"n": 9}],
}


class Options(c.Structure):
    _fields_ = (("size", c.c_uint32), ("effort", c.c_uint32), ("date", c.c_char_p))


@pytest.fixture(scope="module")
def agree(weir):
    """Checks a template, and gives its text or None."""
    library = c.CDLL(str(weir.path.with_name("libweir.so")))
    options = Options(c.sizeof(Options), 0, jinja_reference.NOW.isoformat().encode())

    def check(source, variables=VARIABLES):
        try:
            want = jinja_reference.render(source, variables)
        except Exception:
            want = None
        text, length, error = c.c_void_p(), c.c_size_t(), c.create_string_buffer(1024)
        inputs = [x.encode() for x in (source, json.dumps(variables))]
        failed = library.weir_render_template(
            *(x for data in inputs for x in (data, c.c_size_t(len(data)))),
            *map(c.byref, (options, text, length)),
            error,
        )
        got = None if failed else c.string_at(text, length.value).decode()
        library.weir_free(text)
        assert got == want, (source, error.raw[4:].split(b"\0")[0])
        return got

    return check


def test_examples(agree):
    """Those after the line "fails" must fail, and the others must not."""
    works, fails = Path(__file__).with_name("examples.txt").read_text().split("\nfails\n")
    for line in (works + "\n" + fails).splitlines():
        text = agree(line if line.startswith(("{%", "{{")) else "{{ " + line + " }}")
        assert (text is None) == (line in fails.splitlines()), line


def test_case_of_every_character(agree):
    """Of those that Unicode 3.2 had, since each Python knows another version."""
    known = (chr(code) for code in range(sys.maxunicode))
    text = " ".join(x for x in known if x.swapcase() != x and unicodedata.ucd_3_2_0.name(x, ""))
    assert agree("{{ t | upper }}{{ t | lower }}{{ [t] }}", {"t": text})


def test_white_space(agree):
    r = random.Random(1)

    def gap():
        return "".join(r.choices(["\n", " ", "\t", "x", "\r\n", "\u00a0", "\r"], k=r.randrange(4)))

    def tag(opening, words, closing):
        signs = r.choices(["", "", "-", "+"], k=2)
        return f"{gap()}{opening}{signs[0]} {words} {signs[1]}{closing}{gap()}"

    def piece():
        pair = r.choice([("if 1", "endif"), ("raw", "endraw")])
        block = "".join(tag("{%", word, "%}") for word in pair)
        return r.choice([block, block, tag("{{", "i", "}}"), tag("{#", "c", "#}")])

    n_rendered = sum(agree(piece() + piece()) is not None for _ in range(400 * ROUNDS))
    assert n_rendered > 200


def words(text):
    return text.split()


ATOMS = words("s w n i f l words d many ms u true 0 1 2 -1 -3 2.5 '' 'a' ',' 'role' [] {}")
ATOMS += ["(1, 'a')", "range(1, 7, 2)", "d.items()"]
FORMS = [f"(@ {op} @)" for op in words("+ - * / // ~ == != < >= in and or")]
FORMS += ["(not @)", "(-@)", "(@ if @)", "(@ if @ else @)", "[@, @]", "{'k': @}", "@[@]", "@.role"]
FORMS += ["(@ + s)[@:]", "w[@:@]", "l[@::@]", "s[:@:@]", "(i % @)", "(@ not in @)", "(@ < @ <= @)"]
FORMS += [
    f"(@ | {name})"
    for name in words("""length list first last trim trim(@) string upper capitalize title int
    float abs round default(@) default(@,true) join join(@) sort sort(true) unique|list min max sum
    tojson
    tojson(indent=2,sort_keys=true) reverse|list items|list dictsort select|list reject('eq',@)|list
    map('string')|list map(attribute='n')|list selectattr('role')|list replace(@,@) wordcount
    string|indent(2,@,@) batch(2,@)|list center(9) e|length""")
]
FORMS += [
    f"(@ is {name})"
    for name in words("defined none string mapping iterable sequence number integer true in(@)")
]
FORMS += [
    f"{owner}.{name}"
    for owner in ("s", "w", "@")
    for name in words("""split() split(@) split(@,@) rsplit(@,1) strip(@) lstrip() startswith(@)
    endswith((@,'C')) replace(@,@,1) find(@) rfind(@) count(@) join(@) rpartition(@) splitlines()
    get(@) title()""")
]


def test_random_expressions(agree):
    r = random.Random(2)

    def expression(depth):
        if not depth:
            return "(" + r.choice(ATOMS) + ")"
        first, *rest = r.choice(FORMS).split("@")
        return first + "".join(expression(r.randrange(depth)) + text for text in rest)

    sources = ("{{ [" + expression(r.randint(1, 3)) + "] }}" for _ in range(1500 * ROUNDS))
    assert sum(agree(source) is not None for source in sources) > 500


def test_random_statements(agree):
    """Scopes, loop controls and namespaces, whose values must outlive the pass that made them."""
    r = random.Random(3)
    values = ["a", "b", "ns.v", "ns.v ~ a", "a ~ 'x'", "[b]", "ns.v|length is odd", "b is odd", "i"]
    simple = ["{{ @ }}", "{% set a = @ %}", "{% set ns.v = (@)|string %}", "{{ m(@) }}"]
    looping = ["{{ loop.index }}{{ loop.nextitem }}", "{% if @ %}{% break %}{% endif %}"]
    looping += ["{% if @ %}{% continue %}{% endif %}", "{{ loop.last }}{{ loop.changed(@) }}"]
    blocks = ["{% if @ %}#{% else %}#{% endif %}", "{% with a = @ %}#{% endwith %}"]
    blocks += ["{% for b in l %}${% endfor %}", "{% for b in l if @ %}${% else %}!{% endfor %}"]
    blocks += ["{% set a %}!{% endset %}", "{% filter upper %}!{% endfilter %}"]
    blocks += ["{% with ns = namespace(v=ns.v) %}#{% endwith %}"]

    def body(depth, in_loop):
        forms = r.choices(simple + looping * in_loop + blocks * bool(depth), k=r.randint(1, 3))
        inner = {"#": in_loop, "$": True, "!": False}
        return "".join(
            r.choice(values) if x == "@" else body(depth - 1, inner[x]) if x in inner else x
            for x in "".join(forms)
        )

    start = "{% set ns = namespace(v='') %}{% set a, b = 1, 2 %}"
    start += "{% macro m(x, y=a) %}{% set a = x %}<{{ a }}{{ b }}{{ y }}>{% endmacro %}"
    for _ in range(60 * ROUNDS):
        assert agree(start + body(3, False) + "{{ a }}{{ ns.v }}") is not None
