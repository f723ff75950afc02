"""Patterns against Python's re, and formats against their validators."""

import itertools
import json
import os
import random
import re

import numpy as np
import pytest
from binding import RefusedError
from corpus import Walker, open_library
from schemas import STRING, assert_valid

pytestmark = pytest.mark.plain

REPLIES = int(os.environ.get("REPLIES", "1"))
TEXTS = ["".join(text) for n in range(5) for text in itertools.product("ab-", repeat=n)]


@pytest.fixture(scope="module")
def library(weir):
    opened = open_library(weir.path.with_name("libweir.so"), None)
    yield opened
    opened.close()


def takes(library, schema, text):
    try:
        with library.turn(schema=schema) as turn:
            turn.push([*json.dumps(text, ensure_ascii=False).encode(), library.stop_ids[0]])
    except RefusedError as error:
        if not re.search("does not allow|no value", str(error)):
            raise
        return False
    return True


def random_pattern(rng, depth, references):
    def part():
        if rng.random() < 0.2:
            return rng.choice(["^", "$", r"\b", "(?<=a)", "(?<!b-)", *references])
        if depth and rng.random() < 0.4:
            inner = random_pattern(rng, depth - 1, references)
            if rng.random() < 0.4:
                return rng.choice(["(?=", "(?!"]) + inner + ")"
            atom = f"(?:{inner})"
        else:
            atom = rng.choice(["a", "b", "-", ".", "[^a]", "[a-b]", r"\w", r"\W", r"\x61"])
        return atom + rng.choice(["", "", "", "*", "+", "?", "{2}", "{1,2}?", "{2,}"])

    options = ("".join(part() for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2)))
    return "|".join(options)


def test_regular_patterns_take_exactly_what_they_match(library):
    for seed in range(60 * REPLIES):
        rng = random.Random(seed)
        pattern = rng.choice(["{}", "^({})$"]).format(random_pattern(rng, 2, []))
        for text in rng.sample(TEXTS, 12):
            matches = bool(re.search(pattern, text))
            assert takes(library, STRING | {"pattern": pattern}, text) == matches, (pattern, text)
            opposite = STRING | {"not": {"pattern": pattern}}
            assert takes(library, opposite, text) != matches, (pattern, text)


def test_backreferences_never_let_a_wrong_text_through(library):
    n_taken = 0
    for seed in range(20 * REPLIES):
        rng = random.Random(seed)
        group = rng.choice(["([ab])", "(a|b-)?", "(a{1,5})", "(a|b)+", "(b$|a)", "(?:(a)|b)"])
        body = group + "(?:" + random_pattern(rng, 1, [r"\1"] * 9) + rng.choice([")", r")\1"])
        pattern = rng.choice(["^{}", "^{}$", "^(?!.*{})"]).format(body)
        for text in rng.sample(TEXTS, 12):
            taken = takes(library, STRING | {"pattern": pattern}, text)
            assert not taken or re.search(pattern, text), (pattern, text)
            n_taken += taken
    assert n_taken > 30 * REPLIES


@pytest.mark.parametrize(
    ("keywords", "good", "bad"),
    [
        ({"pattern": r"""^(['"]).*\1$"""}, ["'a'", '"水"'], ["'a\""]),
        ({"pattern": r"^(?<s>[-/])\d\k<s>(?P=s)$"}, ["-1--", "/1//"], ["-1-/"]),
        ({"pattern": r"^(?!.*(.)\1\1)\d{4}$"}, ["0011", "9459"], ["0111", "1112"]),
        ({"pattern": r"^<([a-z]+)>.*</\1>$"}, ["<b>x</b>"], ["<b>x</i>"]),
        ({"pattern": "(?x) ^ a {2} # two\n [ ] (?#no)b $"}, ["aa b"], ["aab"]),
        ({"pattern": "(?mi)^b$"}, ["a\nB\nc"], ["ab"]),
        ({"pattern": r"^\p{L}\u{1F600}\ud83d\ude00$"}, ["水😀😀"], ["1😀😀"]),
        ({"pattern": r"^\P{C}+\p{Sc}$"}, ["a 水€"], ["\n$", "\u200b$", "aa"]),
        ({"pattern": r'^["\\\n\0]+$', "maxLength": 4}, ['"\\\n\0'], ['"""""', "n"]),
        ({"pattern": "^(a|b)*a(a|b){9}$"}, ["bba" + "b" * 9], ["a" + "b" * 10]),
        ({"pattern": "^(a|b)*a(a|b){40}$"}, ["a" * 41], ["b" + "a" * 40]),  # past the limit
        ({"pattern": "^a{2,100000}$"}, ["a" * 5000], ["a"]),
        ({"format": "date"}, ["2024-02-29", "2000-02-29"], ["1900-02-29", "2025-04-31"]),
        ({"format": "time"}, ["23:59:59.5+05:30"], ["24:00:00Z", "10:00:00"]),
        ({"format": "time", "pattern": r"^\d\d:\d\d$"}, ["10:00"], ["25:00"]),  # as zod has it
        ({"format": "date-time"}, ["2025-01-31T08:00:00Z"], ["2025-01-31 08:00:00Z"]),
        ({"format": "duration"}, ["P1Y2DT3S", "P2W"], ["P", "P1DT", "PT1D"]),
        ({"format": "email"}, ["a.b+c@x-y.example.org"], ["a..b@example.org", "a@b", "a"]),
        ({"format": "uuid"}, ["123e4567-e89b-12d3-A456-426614174000"], ["123e4567"]),
        ({"format": "uri"}, ["https://a.org:8080/b%20?c=d#e", "urn:a:b"], ["a.org", "http://a b"]),
        ({"format": "hostname"}, ["a-1.example.org"], ["-a.org", "a" * 64 + ".org"]),
        ({"format": "ipv4"}, ["255.0.10.199"], ["256.0.0.1", "01.2.3.4", "1.2.3"]),
        ({"format": "ipv6"}, ["::", "2001:db8::1", "1:2:3:4:5:6:7:8"], ["1::2::3", "1:2:3"]),
    ],
)
def test_written_texts(library, keywords, good, bad):
    assert [text for text in good + bad if takes(library, STRING | keywords, text)] == good


def test_sampled_formats_pass_their_validators(library):
    walker = Walker(library)
    times = "date", "time", "date-time", "duration"
    for name in (*times, "email", "uuid", "uri", "hostname", "ipv4", "ipv6"):
        schema = STRING | {"format": name}
        with pytest.raises(AssertionError):  # else its validator is not installed
            assert_valid('"?"', schema)
        for seed in range(6 * REPLIES):
            with library.turn(schema=schema) as turn:
                assert_valid(walker.reply(turn, schema, np.random.default_rng(seed)), schema)
