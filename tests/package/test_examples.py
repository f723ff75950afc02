"""The programs in examples/, on models whose replies are known."""

import re
import sys

import pytest
from clock_reader import make_clock_reader
from reciter import make_reciter
from shell import ROOT, SHARED_LIBRARY, make, output, run
from small_tokenizer import END


@pytest.fixture(params=["c", pytest.param("python", marks=pytest.mark.plain)])
def generate(request, weir):
    def call(*args):
        build = weir.path.parent
        if request.param == "c":
            return run(build / "examples/generate", *args)
        env = {"WEIR_LIBRARY": str(build / SHARED_LIBRARY), "PYTHONUTF8": "1"}
        return run(sys.executable, ROOT / "examples/generate.py", *args, env=env)

    return call


def test_generate_answers(generate, workshop, tmp_path):
    done = generate(make_reciter(workshop, tmp_path, [*"A weir…".encode(), END]), "What is it?")
    assert (done.returncode, done.stdout, done.stderr) == (0, "A weir…\n", "")


def test_generate_explains_a_failure(generate, tmp_path):
    done = generate(tmp_path / "nowhere", "What is it?")
    assert (done.returncode, done.stdout) == (1, "")
    assert "nowhere" in done.stderr


def test_the_chat_gives_its_tools_result_to_the_model(weir, workshop, tmp_path):
    model = make_clock_reader(workshop, tmp_path / "clock")
    done = run(weir.path.parent / "examples/tool_chat", model, input='The "time"\t\\?\nAgain.\n')
    assert (done.returncode, done.stdout) == (0, "!\n!\n"), done.stderr
    assert re.fullmatch(r"\[tool: \w+day [-\d]+ [:\d]+ UTC\]\n", done.stderr)


@pytest.mark.plain
@pytest.mark.skipif(sys.platform != "linux", reason="the page names libweir.so")
def test_the_steps_in_the_manual(weir, workshop, tmp_path):
    make(weir, "install", f"PREFIX={tmp_path}")
    folder = tmp_path / "share/doc/weir/examples"
    (folder / "granite.weir").symlink_to(make_clock_reader(workshop, tmp_path / "clock"))
    steps = re.search(r"```sh\n(.*?)```", (ROOT / "docs/embedding.md").read_text(), re.DOTALL)[1]
    env = {"PKG_CONFIG_PATH": str(tmp_path / "lib/pkgconfig")}
    assert output("sh", "-ec", steps, cwd=folder, env=env).count("!") == 1
