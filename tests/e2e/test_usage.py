"""The command line itself: help, wrong calls, and exit statuses."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

COMMANDS = [
    "pull",
    "list",
    "rm",
    "convert",
    "synth",
    "plan",
    "run",
    "chat",
    "serve",
    "eval",
    "bench",
    "tokenize",
    "detokenize",
    "render",
    "info",
    "verify",
    "doctor",
    "version",
]
MANUAL = Path(__file__).resolve().parents[2] / "docs/cli.md"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_a_valid_example_and_the_manual_has_every_flag(weir, command):
    assert f"\n  {command} " in weir("--help").stdout.decode()
    page = weir(command, "--help").stdout.decode()
    assert page == weir("help", command).stdout.decode()
    program, *words = shlex.split(page.split("Example:")[1])
    assert (program, words[0]) == ("weir", command)
    weir(*words, "--help")  # every flag before --help is parsed
    manual = MANUAL.read_text()
    if command == "serve":
        manual += MANUAL.with_name("server.md").read_text()
    for flag in re.findall(r"^  (-\S+)", page, re.MULTILINE):
        assert re.search(rf"{flag}[ `\]]", manual), flag


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "Usage"),
        ("rnu m", "did you mean 'run'"),
        ("frobnicate", "no command 'frobnicate'"),
        ("run", "MODEL"),
        ("run m two words", "'words'"),
        ("run m p --thraeds 2", "did you mean --threads"),
        ("run m p --temperature=1", "did you mean --temp"),
        ("run m p -threads 2", "did you mean --threads"),
        ("ls", "did you mean 'list'"),
        ("run m p --max-tokens 5", "did you mean -n?"),
        ("chat m --num_predict=5", "did you mean -n?"),
        ("serve m -c 4096", "did you mean --ctx?"),
        ("run m p --top_p 0.9", "did you mean --top-p?"),
        ("run m p --system-prompt s", "did you mean --system?"),
        ("serve m --top-p 0.9", "'weir serve --help'"),
        ("run -m m", "after the command"),
        ("run m p -ngl 99", "CPU"),
        ("run m -5x", "-- goes before text"),
        ("run m p --threads", "needs N"),
        ("run m p --threads -1", "--threads '-1'"),
        ("run m p --threads 4294967296", "--threads"),
        ("run m p --exact=1", "takes no value"),
        ("run m p --temp nan", "--temp"),
        ("run m p --temp 0,7", "such as 0.7"),
        ("run m p --top-p 1.1", "from 0 to 1"),
        ("run m p --seed 18446744073709551616", "--seed"),
        ("run m p --think hard", "off, low, medium, high or max"),
        ("run m p --stop ''", "empty"),
        ("run m p --raw --image a.png", "--image"),
        ("chat m --session ''", "empty"),
        ("chat m --think-budget few", "--think-budget"),
        ("run m p --raw --system s", "--system"),
        ("run m ''", "empty"),
        *[
            (f"plan m --budget '{bad}'", "--budget")
            for bad in ("", "G", "-1G", "1e3", "8X", "9999999T")
        ],
        *[(f"plan m --cpus '{bad}'", "--cpus") for bad in ("", "3-1", "0,", "0-", "a", "4096")],
        ("convert a", "SRC OUT"),
        ("convert a b --experts 5", "2, 3, 4, exact or link"),
        ("pull a/b --experts link", "--raw"),
        ("convert a b --trunk 3", "4, 8 or exact"),
        ("eval m", "--ids"),
        ("eval m --ids a --text b", "--ids"),
        ("eval m --ids a --against b", "--against"),
        ("eval m --text a --logits b", "--logits"),
        ("bench m --prefill 0 --decode 0", "nothing"),
        ("tokenize m text --file f", "not both"),
        ("pull ../x", "OWNER/NAME"),
        ("pull a/b/c", "OWNER/NAME"),
        ("pull a/b --raw --experts 4", "--raw"),
    ],
)
def test_a_wrong_call_exits_with_2_and_says_why(weir, line, named):
    done = weir(*shlex.split(line), status=2)
    assert named in done.stderr
    assert done.stdout == b""


@pytest.mark.parametrize("line", ["info", "plan", "verify", "bench", "run -", "eval --ids -"])
def test_a_missing_model_exits_with_1_and_is_named(weir, tmp_path, line):
    command, *rest = line.split()
    assert "nowhere" in weir.error(command, tmp_path / "nowhere", *rest, stdin=b"1")


def test_messages_carry_no_escape_sequences(weir):
    assert "\x1b" not in weir.error("\x1b[2Jrun", status=2)


def test_unknown_kernels_are_named(weir, workshop):
    assert "abacus" in weir.error(
        "bench", workshop.container("k3"), "--kernels=abacus", status=(1, 2)
    )


def test_flags_from_waste_are_accepted(weir, workshop):
    call = ("eval", workshop.container("k3"), "--ids", "-")
    assert weir(*call, "--verify", "--learn", stdin=b"1").stdout == weir(*call, stdin=b"1").stdout


def test_version(weir):
    version = weir.json("version")["version"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert weir("--version").stdout.decode().startswith(f"weir {version}")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full here")
def test_a_result_that_cannot_be_written_is_a_failure(weir):
    with (
        open("/dev/full", "w") as full,
        weir.start("version", stdout=full, stderr=subprocess.PIPE) as process,
    ):
        assert b"standard output" in process.stderr.read()
    assert process.returncode == 1
