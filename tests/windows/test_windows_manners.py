"""What is different for a user of Windows: paths, arguments, streams, the console and the DLL."""

import json
import os
import re
import shutil
import stat
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from mock_hub import MockHub
from office_files import pdf
from pictures import Probe, picture
from pulling import on_weights, running, saved, wait_for
from stored_models import CHAT_FLAGS
from terminal import Terminal
from workshop import digests

ROOT = Path(__file__).resolve().parents[2]
DRIVE_C = Path(os.environ["WINEPREFIX"], "drive_c")


def spelt(path):
    """As Windows writes it. Wine's Z: is the root."""
    return "Z:" + str(path).replace("/", "\\")


@pytest.fixture
def hub(linux, tmp_path):
    made = MockHub(tmp_path)
    made.publish(linux.checkpoint("granite"))
    yield made
    made.close()


@pytest.mark.quick
def test_paths_may_be_long_and_in_any_script(weir, linux, tmp_path):
    deep = tmp_path.joinpath(*["模型 modèle 🌊 " * 3 + "x"] * 9)
    assert len(str(deep)) > 300
    source, model = shutil.copytree(linux.checkpoint("k3"), deep / "in"), deep / "new/out.weir"
    weir("convert", spelt(source) + "\\", spelt(model))
    assert digests(model) == digests(linux.container(source, "--calibration", "auto"))
    (deep / "вопрос.txt").write_text("Why?")
    line = ("run", model, "--file", deep / "вопрос.txt", *CHAT_FLAGS)
    ours = weir(*(spelt(word) if isinstance(word, Path) else word for word in line))
    assert ours.stdout == linux.weir(*line).stdout != b""
    assert "вопрос.doc: No such" in weir.error("run", model, "--file", spelt(deep / "вопрос.doc"))


@pytest.mark.quick
@pytest.mark.parametrize("text", ["*", 'a "b c" \\" d\\', "Grüße, 世界 🌊", "%PATH% a\r\nb"])
def test_an_argument_stays_as_it_was_typed(weir, linux, text):
    model = linux.checkpoint("k3")
    assert weir.json("tokenize", model, text) == linux.weir.json("tokenize", model, text)


@pytest.mark.quick
def test_streams_pass_every_byte(weir, linux):
    model, ids = linux.checkpoint("k3"), " ".join(map(str, range(256))).encode()
    assert sorted(weir("detokenize", model, stdin=ids).stdout) == list(range(256))
    text = b"one\x1atwo\n"  # the C library's text mode would end it at Ctrl-Z
    assert (
        weir("tokenize", model, stdin=text).stdout
        == linux.weir("tokenize", model, stdin=text).stdout
    )


def test_a_linked_container_finds_its_checkpoint_by_drive(workshop, linux, tmp_path):
    source, model = linux.checkpoint("k3"), tmp_path / "linked"
    workshop.weir("convert", spelt(source), model, "--experts", "link")
    (link,) = (path for path in model.iterdir() if path.read_bytes().startswith(b"Z:/"))
    want = workshop.logits(model, [1, 2, 3])
    link.write_text(spelt(source) + "\n", "utf-16", newline="\r\n")  # as PowerShell would
    assert (workshop.logits(model, [1, 2, 3]) == want).all()


def test_models_go_under_local_app_data(weir, hub):
    env = hub.environment(HOME="")
    weir("pull", hub.repo, "--no-smoke", "--no-forecast", env=env)
    (model,) = DRIVE_C.glob("users/*/AppData/Local/weir/models/owner/*")
    assert (model / "manifest.json").exists()
    assert hub.repo in weir("list", env=env).stdout.decode()
    for answer, status in (("no\r", 1), ("y\r", 0)):
        assert model.exists()
        with Terminal(weir, hub.repo, env=env, command="rm") as console:
            console.expect(b"[y/N]")
            console.await_raw_mode()
            assert console.leave(answer) == status
    assert not model.parent.exists()


def test_a_variable_may_name_a_folder_in_any_script(weir, hub, tmp_path):
    env = hub.environment(WEIR_MODELS=spelt(tmp_path / "模型/modèles"))
    weir("pull", hub.repo, "--no-smoke", "--no-forecast", env=env)
    assert list(tmp_path.glob("模型/modèles/owner/*/manifest.json"))


@pytest.mark.parametrize("name", ["C:escaped", "a:stream", ".. /escaped", "NUL", "a/com1.json"])
def test_a_hubs_file_is_no_drive_device_or_stream(weir, hub, tmp_path, name):
    hub.files[name] = b"text"
    error = weir.error("pull", hub.repo, tmp_path / "out", "--raw", env=hub.environment())
    assert f"'{name}', and this system allows no such name" in error
    assert not list(tmp_path.iterdir())
    weir("pull", hub.repo, tmp_path / "out", "--no-smoke", "--no-forecast", env=hub.environment())


def test_one_pull_at_a_time_writes_a_folder_until_it_is_killed(weir, hub, tmp_path):
    release, line = threading.Event(), ("pull", hub.repo, tmp_path / "out", "--raw")
    hub.tamper = on_weights(lambda reply: replace(reply, wait=release.wait))
    with running(weir, hub, *line[2:]) as process:
        wait_for(hub.bytes_asked, process)
        assert "another pull" in weir.error(*line, env=hub.environment())
    release.set()
    weir(*line, env=hub.environment())
    assert saved(tmp_path / "out") == hub.files


def test_an_images_path_is_taken_as_explorer_gives_it(weir, tmp_path):
    path = tmp_path / "$my café.png"
    picture(5, 4).save(path)
    url = path.as_uri().replace("file://", "file:///Z:")
    for typed in (spelt(path), f'"{spelt(path)}" ', url, f"~\\{path.name}"):
        pixels = Probe(weir).array("decode", typed, env={"HOME": str(tmp_path)})
        assert pixels.shape == (4, 5, 3), typed


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        (None, 1, "pdftotext is not installed"),
        ("*(volatile int *)0 = 1", 1, "crashed its parser"),
        ('for (char x[9999] = "";;) fwrite(x, 1, sizeof x, stdout)', 1, "MiB of text"),
        ('fputs("Error: Incorrect password\\n", stderr); return 1', 1, "qpdf --decrypt"),
        ('puts("Some text")', 0, "Some text\n"),
    ],
)
def test_the_parser_is_a_process_of_its_own(weir, tmp_path, code, status, said):
    if code:
        source = f"#include <stdio.h>\nint main(void) {{ {code}; }}"
        command = ["x86_64-w64-mingw32-gcc-posix", "-xc", "-", "-o", tmp_path / "pdftotext.exe"]
        subprocess.run(command, input=source.encode(), check=True)
    (tmp_path / "a.pdf").write_bytes(pdf("a") + bytes(3 << 20))  # more than a pipe holds
    done = weir("extract", tmp_path / "a.pdf", status=status, env={"WINEPATH": str(tmp_path)})
    assert said in done.stdout.decode() + done.stderr


def test_the_console_takes_and_shows_any_script(weir, linux, tmp_path):
    session = tmp_path / "talk.json"
    with Terminal(weir, linux.container("k3"), "--session", session, *CHAT_FLAGS) as console:
        console.expect(b">")
        assert "another chat" in weir.error("chat", linux.container("k3"), "--session", session)
        console.await_raw_mode()
        console.press("/file nö\r")
        console.expect(b"weir:")
        console.expect("nö".encode())
        console.expect(b">")
        console.press("Grüße\r")
        console.expect(b"tok/s")
        console.expect(b">")
        assert console.leave() == 0
    assert json.loads(session.read_text())["messages"][0]["content"] == "Grüße"
    assert not session.stat().st_mode & stat.S_IRWXO
    assert not list(tmp_path.glob("*.lock"))


@pytest.mark.quick
def test_the_dll_exports_the_public_functions_alone(executable):
    command = ["x86_64-w64-mingw32-objdump", "-p", executable.with_name("libweir.dll")]
    table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    listed = (ROOT / "tests/compat/abi.txt").read_text()
    functions = set(re.findall(r"^function (weir_\w+)", listed, re.MULTILINE))
    assert set(re.findall(r"^\t\[ *\d+\] (\w+)$", table, re.MULTILINE)) == functions != set()
    needed = {name.lower() for name in re.findall(r"DLL Name: (\S+)", table)}
    assert needed == {"kernel32.dll", "advapi32.dll", "msvcrt.dll"}
