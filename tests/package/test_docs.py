"""The manual: its links lead somewhere, and its commands are right.

A `weir` command is run if it is one that ends by itself without a network, and all that it names is
in the reader's folder below. Every other one is parsed. `make` commands must name real targets.
"""

import json
import re
import shlex
import shutil

import pytest
from recipes import RECIPES
from reciter import make_reciter
from shell import ROOT, output
from small_tokenizer import END

pytestmark = pytest.mark.plain

READMES = ("bench/README.md", "tests/conformance/README.md")
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *(ROOT / name for name in READMES)])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))

RUNNABLE = {
    "bench",
    "chat",
    "convert",
    "eval",
    "info",
    "plan",
    "run",
    "synth",
    "tokenize",
    "verify",
}
MODELS = ("MODEL", "EXACT_MODEL", "granite", "granite.weir", "build/granite.weir", "model.weir")
TEXTS = {
    "report.txt": "The river rose.",
    "book.txt": "A weir is a low dam.",
    "ids.txt": "1 2 3",
    "config.json": json.dumps(RECIPES["k3"].config),
    "request.json": '{"messages": [{"role": "user", "content": "Hello"}]}',
}
OUTPUTS = ("OUT", "logits.f32", "report.json")


def commands_in(page):
    """The words of each simple command in the page's shell blocks, without redirections."""
    for block in re.findall(r"^ *```sh\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            if not re.search(r"\b(weir|make) ", line):
                continue
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            words = []
            for word in [*lexer, ";"]:
                if word.strip("|&;()<>") or not word:
                    if words or not re.match(r"\w+=|sudo$", word):
                        words.append(word)
                elif words:
                    yield words
                    words = []


@pytest.fixture(scope="module")
def reciter(workshop, tmp_path_factory):
    return make_reciter(workshop, tmp_path_factory.mktemp("docs"), [*b"A weir", END])


def can_run(command, *words):
    known = {*MODELS, *TEXTS, *OUTPUTS, "SRC"}
    settings = re.compile(r"-.+|[\d.]+[KMG]?|exact|off|low|high|max|.* .*")
    # These depend on the reader's machine and model.
    if command not in RUNNABLE or {"--cpus", "--active-experts"} & set(words):
        return False
    return all(word in known or settings.fullmatch(word) for word in words)


@each_page
def test_its_weir_commands_work(weir, workshop, reciter, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "build").mkdir()
    (tmp_path / "SRC").symlink_to(workshop.checkpoint("k3"))
    for name in MODELS:
        (tmp_path / name).symlink_to(reciter)
    for name, text in TEXTS.items():
        (tmp_path / name).write_text(text)
    for program, *words in commands_in(page):
        if program not in ("weir", "build/weir"):
            continue
        if can_run(*words):
            shutil.rmtree("OUT", ignore_errors=True)
            weir(*words, stdin=b"Hello\n", env={"HF_HUB_OFFLINE": "1"})
        elif words[0] not in ("--help", "help"):
            weir(words[0], *words[1 : [*words, "--"].index("--")], "--help")


def test_the_first_steps_are_among_those_run():
    calls = [words[1:] for words in commands_in(ROOT / "docs/cli.md") if words[0] == "weir"]
    assert {"convert", "plan", "run", "eval"} <= {words[0] for words in calls if can_run(*words)}


def test_every_make_target_exists():
    rules = output("make", "-pn", "clean", cwd=ROOT)
    targets = set(re.findall(r"^([\w-]+):", rules, re.MULTILINE))
    for page in PAGES:
        quoted = [text.split() for text in re.findall(r"`(make [^`]*)`", page.read_text())]
        for program, *words in [*commands_in(page), *quoted]:
            if program == "make" and words and re.fullmatch(r"[a-z][\w-]*", words[0]):
                assert words[0] in targets, page


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"
