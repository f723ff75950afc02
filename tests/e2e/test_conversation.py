"""weir chat: in a pipe and on a terminal, its commands, and its sessions."""

import json
import re
import shutil
import signal
import struct
import subprocess

import pytest
from checkpoints import write_checkpoint
from pictures import picture
from program import MODE_BITS
from recipes import LLAMA, Recipe
from reciter import make_reciter
from small_tokenizer import END, END_THINK, THINK, byte_vocabulary, chat_ids, write_tokenizer
from terminal import Terminal
from towers import PLACEHOLDER, write_tower_checkpoint
from toy_formats import write_toy

SAMPLED = ("-n", 8, "--temp", 1, "--seed", 1)
REPORT = "Line one, é.\nLine two.\n" * 14
K3_MARKERS = ["end_of_msg", "open", "close", "sep", "media_begin", "media_content", "media_end"]


def change_tokenizer(folder, change):
    path = write_tokenizer(folder) / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    change(tokenizer)
    path.write_text(json.dumps(tokenizer))
    return folder


@pytest.fixture(scope="module")
def k3(workshop, tmp_path_factory):
    """Random weights, with recurrent state, a tower and K3's chat format."""
    markers = {**dict(enumerate(K3_MARKERS, 260)), PLACEHOLDER: "media_pad"}
    added = [{"id": i, "content": f"<|{name}|>", "special": True} for i, name in markers.items()]
    folder = write_tower_checkpoint(tmp_path_factory.mktemp("k3") / "model")
    return workshop.container(change_tokenizer(folder, lambda t: t["added_tokens"].extend(added)))


@pytest.fixture(scope="module")
def thinker(workshop, tmp_path_factory):
    ids = [THINK, *b"hm", END_THINK, *"Olé\x1b[2J".encode(), END]
    return make_reciter(workshop, tmp_path_factory.mktemp("thinker"), ids)


@pytest.fixture
def session(tmp_path):
    return tmp_path / "talk.json"


@pytest.fixture
def report(tmp_path):
    (tmp_path / "my report.txt").write_text(REPORT, "utf-16", newline="\r\n")
    return tmp_path / "my report.txt"


def chat(weir, model, lines, *flags, **options):
    return weir("chat", model, *flags, stdin="\n".join(lines).encode(), **options)


def counts(errors, name):
    return [int(n) for n in re.findall(rf"{name} (\d+) tokens", errors)]


def contents(session, role="user"):
    return [m["content"] for m in json.loads(session.read_text())["messages"] if m["role"] == role]


def test_a_pipe_gets_only_the_replies_and_nothing_is_written(weir, thinker, report, tmp_path):
    places = {name: str(tmp_path) for name in ("HOME", "TMPDIR")}
    lines = ["Hi", "", "/flie x", "/file nowhere", "/tmp/x is what?"]
    done = chat(weir, thinker, lines, "--file", report, env=places)
    assert done.stdout.decode() == "Olé\ufffd[2J\n" * 2
    assert "did you mean /file" in done.stderr
    assert "nowhere" in done.stderr
    assert "\x1b" not in done.stderr
    assert counts(done.stderr, "prefill")[0] == len(chat_ids(("user", f"{REPORT}\nHi")))
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [report]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_piped_lines_as_windows_saves_them(weir, thinker, session, encoding):
    lines = '//help é\r\n"""\r\n/one\r\n\r\ntwo\r\n"""\r\n/quit\r\nunread\r\n'
    weir("chat", thinker, "--session", session, stdin=lines.encode(encoding))
    assert contents(session) == ["/help é", "/one\n\ntwo"]


def test_other_programs_commands_get_advice(weir, thinker):
    advice = {
        "/temp 0.7": "start the chat with --temp",
        "/max_tokens 9": "start the chat with -n",
        "/set parameter temperature 0": "flags such as --temp",
        "/reset": "did you mean /clear?",
        "/?": "did you mean /help?",
        "/home": "/help lists them",
    }
    done = chat(weir, thinker, advice, "-q")
    assert not done.stdout
    for line, expected in zip(done.stderr.splitlines(), advice.values(), strict=True):
        assert expected in line


def test_a_session_resumes_as_if_it_had_never_stopped(weir, k3, session, report, tmp_path):
    picture(56, 56).save(tmp_path / "a.png")
    flags = ("--file", report, "--image", tmp_path / "a.png", *SAMPLED)
    whole = chat(weir, k3, ["One", "Two", "Three"], *flags, "--session", tmp_path / "whole.json")
    chat(weir, k3, ["One"], *flags, "--session", session)
    assert counts(chat(weir, k3, ["Two"], *flags, "--session", session).stderr, "reused") == [
        counts(whole.stderr, "reused")[1]
    ]
    assert counts(whole.stderr, "reused")[1] >= counts(whole.stderr, "prefill")[0]
    assert session.stat().st_mode & MODE_BITS == 0o600

    shutil.rmtree(f"{session}.snapshots")
    session.write_text(session.read_text(), "utf-16", newline="\r\n")
    cold = chat(weir, k3, ["Three"], *SAMPLED, "--session", session)
    assert counts(cold.stderr, "reused") == [0]
    assert "no snapshot covers" in cold.stderr
    ours, theirs = (json.loads(path.read_text()) for path in (session, tmp_path / "whole.json"))
    assert (ours["messages"], ours["last_turn"]) == (theirs["messages"], theirs["last_turn"])


def test_a_file_is_not_read_again_after_undo_or_a_restart(weir, k3, session, report):
    first = chat(weir, k3, [f"/file '{report}'", "Who?"], *SAMPLED, "--session", session)
    again = chat(weir, k3, ["/retry", "/undo", "Why?"], *SAMPLED, "--session", session)
    retried, replaced = counts(again.stderr, "prefill")
    assert (retried, replaced < 80) == (0, True)
    assert counts(first.stderr, "prefill")[0] > 500
    assert contents(session) == ["Why?"]


@pytest.mark.parametrize(
    "lines",
    [
        ["Hi", "hunter2", "/undo"],
        ["hunter2", "/undo"],
        ["Hi", "hunter2", "more", "/undo", "/undo"],
        ["Hi", "/file {secret}", "Read it", "/undo", "/undo"],
        ["/system hunter2", "Hi", "/system other", "Again", "/undo"],
    ],
)
def test_text_that_is_taken_back_is_in_no_file(weir, k3, session, tmp_path_factory, lines):
    def holders():
        ids = json.loads(session.read_text())["last_turn"]["ids"]
        files = [p.read_bytes() for p in session.parent.rglob("*") if p.is_file()]
        files.append(struct.pack(f"<{len(ids)}i", *ids))
        return sum(b"hunter2" in each or struct.pack("<7i", *b"hunter2") in each for each in files)

    secret = tmp_path_factory.mktemp("secret") / "file"
    secret.write_text("hunter2 " * 20)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    most = 0
    with weir.start("chat", k3, "--session", session, *SAMPLED, **pipes) as process:
        for line in lines:
            process.stdin.write(f"{line.format(secret=secret)}\n".encode())
            process.stdin.write(b"/stats\n")
            while not process.stdout.readline().startswith(b"Its hit rate"):
                assert process.poll() is None
            most = max(most, holders())
        process.kill()
    assert most >= 3  # the message, its ids and a snapshot
    assert holders() == 0


def test_a_reply_in_unusual_tokens_is_reused(weir, workshop, tmp_path):
    def merge(tokenizer):
        tokenizer["model"] |= {"vocab": byte_vocabulary() | {"xy": 260}, "merges": ["x y"]}

    model = make_reciter(workshop, tmp_path, [*b"xyz", END], lambda f: change_tokenizer(f, merge))
    assert weir.json("tokenize", model, "xyz")["ids"] == [260, ord("z")]
    errors = chat(weir, model, ["Hi", "More"]).stderr
    assert counts(errors, "reused") == [0, len(chat_ids(("user", "Hi"))) + 3]


def test_changes_that_lose_a_long_prefix_warn_first(weir, k3, report):
    lines = ["Hi", "/think 50", "/think high", "/think low", "/system Be brief.", "/system default"]
    errors = chat(weir, k3, [*lines, "/clear", "/undo", "Go on"], "--file", report, *SAMPLED).stderr
    effort, system, cleared = re.findall(r"warning: (.*)", errors)
    assert re.search(r"tokens again, which will take about \d+m\d+s; /think low", effort)
    assert "again" in system
    assert "/undo" in cleared
    assert counts(errors, "reused")[1] >= counts(errors, "prefill")[0]
    assert "| think low" in errors


@pytest.mark.parametrize(("name", "thinks"), [("deepseek-v3.1", True), ("deepseek-v3", False)])
def test_think_tells_whether_the_model_has_the_setting(weir, tmp_path, name, thinks):
    model = write_toy(write_checkpoint(tmp_path / "model", Recipe(LLAMA)), name)
    assert ("no such setting" in chat(weir, model, ["/think high"]).stderr) != thinks


def test_continue_answer_and_a_thinking_budget(weir, k3, thinker, session):
    def last_turn(lines, *flags):
        session.unlink(missing_ok=True)
        shutil.rmtree(f"{session}.snapshots", ignore_errors=True)
        done = chat(weir, k3, lines, "--session", session, "--temp", 0, *flags)
        turn = json.loads(session.read_text())["last_turn"]
        return turn["ids"][turn["reply_start"] :], counts(done.stderr, "prefill")

    whole, _ = last_turn(["Hi"], "-n", 6)
    assert last_turn(["Hi", "/continue"], "-n", 3)[0] == whole
    closing = [262, *b"think", 263, 261, *b"response", 263]
    answered, prefills = last_turn(["Hi", "/answer"], "-n", 3)
    assert (answered[:-3], prefills[1]) == (whole[:3] + closing, 1 + len(closing))
    assert last_turn(["Hi"], "-n", 6, "--think-budget", 3)[0] == answered
    ran = weir("run", k3, "Hi", "--think", "low", "--temp", 0, "-n", 6, "--think-budget", 3)
    assert counts(ran.stderr, "prefill") == prefills[:1]
    assert counts(ran.stderr, "decode") == [len(answered) - 1]
    assert "no stopped reply" in chat(weir, thinker, ["Hi", "/continue"]).stderr


def test_save_load_and_clear(weir, k3, session, report, tmp_path):
    first = chat(weir, k3, ["Hi", f"/save {session}", f"/save {report}"], *SAMPLED)
    assert "not a conversation" in first.stderr
    assert report.read_text("utf-16") == REPORT
    copy = tmp_path / "copy.json"
    chat(weir, k3, [f"/load {session}", f"/save {copy}"])
    done = chat(weir, k3, [f"/load {copy}", "More", "/stats", "/help"], *SAMPLED)
    assert counts(done.stderr, "reused")[0] >= counts(first.stderr, "prefill")[0]
    assert re.search(rb"Messages +4\n", done.stdout)
    assert b"/answer" in done.stdout
    chat(weir, k3, ["/clear"], "--session", copy)
    assert (contents(copy), list(tmp_path.glob("copy.json.snapshots/*"))) == ([], [])


def test_one_chat_at_a_time_writes_a_session(weir, thinker, session, tmp_path):
    (tmp_path / "link").symlink_to(session)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with weir.start("chat", thinker, "--session", session, **pipes) as first:
        first.stdin.write(f"/save {session}\nfirst\n".encode())
        assert first.stdout.readline().startswith(b"Ol")
        for path in (session, tmp_path / "link"):
            assert "another chat" in weir.error("chat", thinker, "--session", path, stdin=b"no")
            assert "another chat" in chat(weir, thinker, ["no", f"/save {path}"]).stderr
        first.kill()
    (tmp_path / "talk.json.weir-partial").write_text("what a kill leaves of a save")
    chat(weir, thinker, [], "--session", session)
    assert sorted(p.name for p in tmp_path.iterdir()) == [
        "link",
        "talk.json",
        "talk.json.snapshots",
    ]
    chat(weir, thinker, ["second"], "--session", session)
    messages = json.loads(session.read_text())["messages"]
    assert [m["content"] for m in messages if m["role"] == "user"] == ["first", "second"]


def test_a_session_keeps_its_date(weir, thinker, session):
    old = {"format": "weir-session", "version": 1, "date": "2020-02-29", "messages": []}
    session.write_text(json.dumps(old))
    chat(weir, thinker, ["Hi"], "--session", session)
    assert json.loads(session.read_text())["date"] == "2020-02-29"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('{"format": "weir-session", "vers', "line 1"),
        ('{"format": "weir-session", "version": 2}', "version is 2"),
        ('{"format": "weir-session", "version": 1.0, "prefill_tok_s": "n/a"}', "prefill_tok_s"),
        ('{"format": "weir-session", "version": 1, "messages": [{"role": 1}]}', "role"),
        ("[]", "format"),
    ],
)
def test_a_bad_session_is_refused_and_left(weir, thinker, session, text, named):
    session.write_text(text)
    assert named in weir.error("chat", thinker, "--session", session, stdin=b"Hi")
    assert session.read_text() == text


@pytest.mark.parametrize("no_colour", ["", "1"])
def test_a_conversation_on_a_terminal(weir, thinker, session, no_colour):
    with Terminal(weir, thinker, "--session", session, env={"NO_COLOR": no_colour}) as terminal:
        terminal.expect()
        shown = terminal.enter("Héllo水X\x7f")
        assert "Olé\ufffd[2J" in shown
        assert "tok/s" in shown
        assert ("\x1b[2mh\x1b[0m" in shown, "\x1b[0m" in shown) == (not no_colour,) * 2
        terminal.enter("\x1b[A again")
        terminal.enter("\x1b[200~one\r\n\ttwo\r\r/three\x1b[201~!")
        terminal.press("dropped\x03")
        terminal.expect()
        terminal.enter("a\x1b\rb")
        assert terminal.leave() == 0
    assert contents(session) == ["Héllo水", "Héllo水 again", "one\n\ttwo\n\n/three!", "a\nb"]


def test_ctrl_c_stops_a_reply_and_a_second_leaves(weir, workshop, tmp_path):
    with Terminal(weir, make_reciter(workshop, tmp_path, [*b"aba"])) as terminal:
        terminal.expect()
        for line in ("Hi\r", "/continue\r"):
            terminal.press(line)
            terminal.expect(b"abab")
            terminal.press("\x03")
            shown = terminal.expect()
        assert counts(shown, "prefill")[0] <= 1
        assert terminal.leave("\x03") == 130


def test_ctrl_c_in_a_prompt_keeps_the_model_and_the_question(weir, thinker, session, tmp_path):
    (tmp_path / "long").write_text("word " * 100_000)
    with Terminal(weir, thinker, "--file", tmp_path / "long", "--session", session) as terminal:
        terminal.expect()
        terminal.press("Hi\r")
        terminal.expect(b" left")
        terminal.press("\x03")
        assert "/continue" in terminal.expect()
        assert contents(session) == ["Hi"]
        terminal.enter("/undo")
        terminal.enter("/undo")
        assert "Olé" in terminal.enter("Short")


def test_ctrl_c_in_a_pipe(weir, workshop, tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with weir.start(
        "chat", make_reciter(workshop, tmp_path, [*b"aba"]), bufsize=0, **pipes
    ) as process:
        process.stdin.write(b"Hi\n/stats\n")
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert any(line.startswith(b"Messages") for line in process.stdout)
        process.communicate()
    assert process.returncode == 0


def test_run_alone_on_a_terminal_starts_a_chat(weir, thinker):
    with Terminal(weir, thinker, "--temp", 0, command="run") as terminal:
        assert "/help" in terminal.expect()
        assert "Olé" in terminal.enter("Hi")
        assert terminal.leave() == 0


def test_run_prints_one_json_object(weir, thinker):
    plain = weir("run", thinker, "Hi", "--seed", 7)
    got = weir.json("run", thinker, "Hi", "--seed", 7)
    assert (f"{got['content']}\n", got["finish_reason"]) == (plain.stdout.decode(), "stop")
    assert got["reasoning"]
    assert plain.stderr.startswith(got["reasoning"])
    assert (got["prompt_tokens"], got["seed"]) == (len(chat_ids(("user", "Hi"))), 7)
    cut = weir.json("run", thinker, "--ids", "-", "-n", 2, stdin=b"10")
    assert (cut["ids"], cut["reply_tokens"], cut["finish_reason"]) == (got["ids"][:2], 2, "length")
